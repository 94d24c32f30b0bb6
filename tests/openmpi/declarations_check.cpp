// It compiles if openmpi/abi.h agrees with the headers of Open MPI 4.1 and of PMIx. What only 5.0 has is
// left to the jobs of tests/mpi.

// clang-format off
#include <opal_config.h>
#include <mpi.h>
#include <ompi/mca/hook/hook.h>
#include <ompi/mca/osc/osc.h>
#include <opal/mca/btl/btl.h>
#include <opal/mca/pmix/pmix.h>
#include <opal/util/proc.h>
#include <pmix_common.h>
// clang-format on

#include "openmpi/abi.h"

namespace spindrift::openmpi {

#define SAME_FIELD(Ours, ours, Theirs, theirs)                      \
  static_assert(offsetof(Ours, ours) == offsetof(Theirs, theirs) && \
                sizeof(std::declval<Ours>().ours) == sizeof(std::declval<Theirs>().theirs))
#define SAME_IN_MODULE(field) SAME_FIELD(BtlModule, field, mca_btl_base_module_t, btl_##field)

static_assert(kSuccess == OPAL_SUCCESS && kOutOfResource == OPAL_ERR_OUT_OF_RESOURCE &&
              kNotSupported == OPAL_ERR_NOT_SUPPORTED && kNotAvailable == OPAL_ERR_NOT_AVAILABLE);
static_assert(Component().mca_version ==
              Version{MCA_BASE_VERSION_MAJOR, MCA_BASE_VERSION_MINOR, MCA_BASE_VERSION_RELEASE});

SAME_FIELD(Component, project, mca_base_component_t, mca_project_name);
SAME_FIELD(Component, framework, mca_base_component_t, mca_type_name);
SAME_FIELD(Component, name, mca_base_component_t, mca_component_name);
SAME_FIELD(Component, open, mca_base_component_t, mca_open_component);
SAME_FIELD(Component, close, mca_base_component_t, mca_close_component);
SAME_FIELD(Component, register_parameters, mca_base_component_t, mca_register_component_params);

SAME_FIELD(BtlComponent, initialise, mca_btl_base_component_t, btl_init);
SAME_FIELD(BtlComponent, progress, mca_btl_base_component_t, btl_progress);
static_assert(sizeof(BtlComponent) == sizeof(mca_btl_base_component_t));

SAME_FIELD(HookComponent, before_finalize, ompi_hook_base_component_t, hookm_mpi_finalize_top);
static_assert(sizeof(HookComponent) == sizeof(ompi_hook_base_component_t));

SAME_FIELD(OscComponent, initialise, ompi_osc_base_component_t, osc_init);
SAME_FIELD(OscComponent, query, ompi_osc_base_component_t, osc_query);
SAME_FIELD(OscComponent, select, ompi_osc_base_component_t, osc_select);
SAME_FIELD(OscComponent, finalize, ompi_osc_base_component_t, osc_finalize);
static_assert(sizeof(OscComponent) == sizeof(ompi_osc_base_component_t));
static_assert(OscComponent::kDynamicFlavor == MPI_WIN_FLAVOR_DYNAMIC);

SAME_FIELD(Class, destructors, opal_class_t, cls_destruct_array);
SAME_FIELD(Class, object_bytes, opal_class_t, cls_sizeof);

SAME_FIELD(Object, references, opal_object_t, obj_reference_count);

SAME_FIELD(Process, item, opal_proc_t, super);
SAME_FIELD(Process, name.job, opal_proc_t, proc_name.jobid);
SAME_FIELD(Process, name.rank, opal_proc_t, proc_name.vpid);

SAME_FIELD(Convertor, flags, opal_convertor_t, flags);
SAME_FIELD(Convertor, count, opal_convertor_t, count);
static_assert(Convertor::kContiguous == OPAL_DATATYPE_FLAG_CONTIGUOUS &&
              Convertor::kNoGaps == OPAL_DATATYPE_FLAG_NO_GAPS &&
              Convertor::kHomogeneous == CONVERTOR_HOMOGENEOUS &&
              Convertor::kOnDevice == (CONVERTOR_CUDA | CONVERTOR_CUDA_UNIFIED));

SAME_FIELD(Segment, bytes, mca_btl_base_segment_t, seg_len);
static_assert(sizeof(Segment) == sizeof(mca_btl_base_segment_t));

SAME_FIELD(Descriptor, segments, mca_btl_base_descriptor_t, des_segments);
SAME_FIELD(Descriptor, segment_count, mca_btl_base_descriptor_t, des_segment_count);
SAME_FIELD(Descriptor, on_sent, mca_btl_base_descriptor_t, des_cbfunc);
SAME_FIELD(Descriptor, flags, mca_btl_base_descriptor_t, des_flags);
SAME_FIELD(Descriptor, order, mca_btl_base_descriptor_t, order);
static_assert(sizeof(Descriptor) == sizeof(mca_btl_base_descriptor_t));
static_assert(Descriptor::kOwnedByBtl == MCA_BTL_DES_FLAGS_BTL_OWNERSHIP &&
              Descriptor::kNoOrder == MCA_BTL_NO_ORDER);

SAME_FIELD(Handler, data, mca_btl_active_message_callback_t, cbdata);
static_assert(sizeof(Handler) == sizeof(mca_btl_active_message_callback_t));
static_assert(kTags == MCA_BTL_TAG_MAX && kFatalError == MCA_BTL_ERROR_FLAGS_FATAL);

SAME_IN_MODULE(eager_limit);
SAME_IN_MODULE(rndv_eager_limit);
SAME_IN_MODULE(max_send_size);
SAME_IN_MODULE(rdma_pipeline_send_length);
SAME_IN_MODULE(rdma_pipeline_frag_size);
SAME_IN_MODULE(min_rdma_pipeline_size);
SAME_IN_MODULE(exclusivity);
SAME_IN_MODULE(latency);
SAME_IN_MODULE(bandwidth);
SAME_IN_MODULE(flags);
SAME_IN_MODULE(atomic_flags);
SAME_IN_MODULE(registration_handle_size);
SAME_IN_MODULE(get_limit);
SAME_IN_MODULE(put_limit);
SAME_IN_MODULE(get_local_registration_threshold);
SAME_IN_MODULE(put_local_registration_threshold);
SAME_IN_MODULE(add_procs);
SAME_IN_MODULE(del_procs);
SAME_IN_MODULE(finalize);
SAME_IN_MODULE(alloc);
SAME_IN_MODULE(free);
SAME_IN_MODULE(prepare_src);
SAME_IN_MODULE(send);
SAME_IN_MODULE(sendi);
SAME_IN_MODULE(put);
SAME_IN_MODULE(get);
SAME_IN_MODULE(dump);
SAME_IN_MODULE(atomic_fop);
SAME_IN_MODULE(atomic_cswap);
SAME_IN_MODULE(register_mem);
SAME_IN_MODULE(deregister_mem);
SAME_IN_MODULE(register_error);
static_assert(sizeof(BtlModule) >= sizeof(mca_btl_base_module_t));
static_assert(BtlModule::kDefaultExclusivity == MCA_BTL_EXCLUSIVITY_DEFAULT &&
              BtlModule::kSends == MCA_BTL_FLAGS_SEND && BtlModule::kPutsAndGets == MCA_BTL_FLAGS_RDMA &&
              BtlModule::kSendsInPlace == MCA_BTL_FLAGS_SEND_INPLACE &&
              BtlModule::kFetchingAtomics == MCA_BTL_FLAGS_ATOMIC_FOPS);
static_assert(BtlModule::kAdds == MCA_BTL_ATOMIC_SUPPORTS_ADD &&
              BtlModule::kSwaps == MCA_BTL_ATOMIC_SUPPORTS_SWAP &&
              BtlModule::kTakes32Bits == MCA_BTL_ATOMIC_SUPPORTS_32BIT &&
              BtlModule::kComparesAndSwaps == MCA_BTL_ATOMIC_SUPPORTS_CSWAP);
static_assert(kRemoteRead == MCA_BTL_REG_FLAG_REMOTE_READ && kRemoteWrite == MCA_BTL_REG_FLAG_REMOTE_WRITE &&
              kRemoteAtomic == MCA_BTL_REG_FLAG_REMOTE_ATOMIC);
static_assert(kAtomicAdd == MCA_BTL_ATOMIC_ADD && kAtomicSwap == MCA_BTL_ATOMIC_SWAP &&
              kAtomicOf32Bits == MCA_BTL_ATOMIC_FLAG_32BIT);

SAME_FIELD(OpalValue, key, opal_value_t, key);
SAME_FIELD(OpalValue, type, opal_value_t, type);
SAME_FIELD(OpalValue, size, opal_value_t, data.bo.size);
SAME_FIELD(OpalValue, bytes, opal_value_t, data.bo.bytes);
static_assert(sizeof(OpalValue) == sizeof(opal_value_t));

SAME_FIELD(OpalPmix, put, opal_pmix_base_module_t, put);
SAME_FIELD(OpalPmix, get, opal_pmix_base_module_t, get);
static_assert(OpalValue::kBytes == OPAL_BYTE_OBJECT && kGlobalScope == OPAL_PMIX_GLOBAL);

SAME_FIELD(PmixValue, type, pmix_value_t, type);
SAME_FIELD(PmixValue, bytes, pmix_value_t, data.bo.bytes);
SAME_FIELD(PmixValue, size, pmix_value_t, data.bo.size);
static_assert(sizeof(PmixValue) == sizeof(pmix_value_t));

SAME_FIELD(PmixProcess, job, pmix_proc_t, nspace);
SAME_FIELD(PmixProcess, rank, pmix_proc_t, rank);
static_assert(sizeof(PmixProcess) == sizeof(pmix_proc_t));
static_assert(PmixValue::kBytes == PMIX_BYTE_OBJECT && kGlobalScope == PMIX_GLOBAL);

}  // namespace spindrift::openmpi
