/* Answers --version with the text in $VERSION_TEXT. `spindrift run` never asks a script. */
#include <stdio.h>
#include <stdlib.h>

int main(void) {
  const char* text = getenv("VERSION_TEXT");
  return text == NULL || puts(text) < 0;
}
