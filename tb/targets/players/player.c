/* Calls a C driver for popcheck.tb.targets.host. Each buffer starts dirty, with a guard after it. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

#define GUARD 64

static float x[POPCHECK_INPUTS], scores[POPCHECK_SCORES + GUARD];
static uint8_t bytes[POPCHECK_IN_BYTES + GUARD], frame[POPCHECK_OUT_BYTES];

static void write_out(void *buffer, size_t size, FILE *file) {
  for (int i = 0; i < GUARD; i++) {
    if (((uint8_t *)buffer)[size + i] != 0xa5) {
      fputs("error: it writes past the end of a buffer\n", stderr);
      exit(1);
    }
  }
  fwrite(buffer, 1, size, file);
}

int main(int argc, char **argv) {
  FILE *inputs = fopen("x", "rb"), *frames = fopen("frames", "rb");
  FILE *packed = fopen("bytes", "wb"), *scored = fopen("scores", "wb");
  FILE *labels = fopen("label", "wb");
  for (long n = atol(argv[argc - 2]); n > 0 && fread(x, sizeof x, 1, inputs); n--) {
    popcheck_pack(x, memset(bytes, 0xa5, sizeof bytes));
    write_out(bytes, POPCHECK_IN_BYTES, packed);
  }
  for (long n = atol(argv[argc - 1]); n > 0 && fread(frame, sizeof frame, 1, frames); n--) {
    const int32_t label = popcheck_unpack(frame, memset(scores, 0xa5, sizeof scores));
    write_out(scores, POPCHECK_SCORES * sizeof(float), scored);
    fwrite(&label, sizeof label, 1, labels);
  }
  FILE *classes = fopen("classes", "wb");
  for (const char *const *name = popcheck_classes; *name; name++) {
    fwrite(*name, 1, strlen(*name) + 1, classes);
  }
  return 0;
}
