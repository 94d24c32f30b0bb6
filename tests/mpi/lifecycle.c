// usage: lifecycle sessions|revoke|spawn|tool. Ways to begin and end communication, each in a job of its own.
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef OPEN_MPI
#include <mpi-ext.h>
#endif

enum { kWords = 1 << 18 };

static void require(int holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "FAILED: %s\n", what);
  exit(1);
}

static int rank_in(MPI_Comm comm) {
  int rank = 0;
  MPI_Comm_rank(comm, &rank);
  return rank;
}

// Each rank passes 1 MiB to the next.
static void pass_round(MPI_Comm comm, int salt) {
  static int out[kWords];
  static int in[kWords];
  int size = 0;
  MPI_Comm_size(comm, &size);
  const int rank = rank_in(comm);
  const int before = (rank + size - 1) % size;
  for (int word = 0; word < kWords; ++word) out[word] = salt + rank + word * size;
  MPI_Sendrecv(out, kWords, MPI_INT, (rank + 1) % size, 0, in, kWords, MPI_INT, before, 0, comm,
               MPI_STATUS_IGNORE);
  for (int word = 0; word < kWords; ++word)
    require(in[word] == salt + before + word * size, "a word is wrong");
}

#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
// The library closes its network between them.
static void run_sessions(void) {
  for (int round = 0; round < 3; ++round) {
    MPI_Session session = MPI_SESSION_NULL;
    MPI_Group group = MPI_GROUP_NULL;
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "lifecycle", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    pass_round(comm, round);
    MPI_Barrier(comm);
    MPI_Comm_free(&comm);
    MPI_Group_free(&group);
    MPI_Session_finalize(&session);
  }
}
#endif

#ifdef MPIX_ERR_REVOKED
static void run_revoke(void) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_dup(MPI_COMM_WORLD, &comm);
  MPI_Comm_set_errhandler(comm, MPI_ERRORS_RETURN);
  pass_round(comm, 0);
  MPI_Barrier(MPI_COMM_WORLD);
  MPIX_Comm_revoke(comm);
  require(MPI_Barrier(comm) == MPIX_ERR_REVOKED, "the communicator is not revoked");
  MPI_Comm_free(&comm);
  pass_round(MPI_COMM_WORLD, 1);
  MPI_Finalize();
}
#endif

// The child goes to the host of the second argument.
static void run_spawn(char** words) {
  MPI_Comm other = MPI_COMM_NULL;
  MPI_Comm both = MPI_COMM_NULL;
  MPI_Init(NULL, NULL);
  MPI_Comm_get_parent(&other);
  const int is_child = other != MPI_COMM_NULL;
  if (!is_child) {
    MPI_Info place = MPI_INFO_NULL;
    MPI_Info_create(&place);
    MPI_Info_set(place, "host", words[2]);
    MPI_Comm_spawn(words[0], words + 1, 1, place, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&place);
  }
  MPI_Intercomm_merge(other, is_child, &both);
  pass_round(both, 0);
  MPI_Comm_free(&both);
  MPI_Comm_disconnect(&other);
  MPI_Finalize();
}

// As a profiler does, which has the library read its parameters early.
static void run_with_tool(void) {
  int level = 0;
  MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
  MPI_Init(NULL, NULL);
  pass_round(MPI_COMM_WORLD, 0);
  MPI_T_finalize();
  MPI_Finalize();
}

int main(int count, char** words) {
  require(count > 1, "no case is named");
  if (strcmp(words[1], "tool") == 0) {
    run_with_tool();
  } else if (strcmp(words[1], "spawn") == 0 && count > 2) {
    run_spawn(words);
#if MPI_VERSION >= 4 || OMPI_MAJOR_VERSION >= 5
  } else if (strcmp(words[1], "sessions") == 0) {
    run_sessions();
#endif
#ifdef MPIX_ERR_REVOKED
  } else if (strcmp(words[1], "revoke") == 0) {
    run_revoke();
#endif
  } else {
    require(0, "this MPI has no such case");
  }
  puts("verified");
  return 0;
}
