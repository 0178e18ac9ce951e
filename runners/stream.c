// Engines fill inputs from files and hand outputs to `report_output`. So a frame is a place in the
// inputs' file, and a fed value passes through a file of its own. No engine knows of streams.
#include "stream.h"

#include "system.h"

enum { NAME_SIZE = 32 };
typedef enum { NEVER, EACH_FRAME, LAST_FRAME } Keep;

typedef struct {
  const Port *output;  // NULL for an input whose frames are in the plan's file
  char name[NAME_SIZE];
  FILE *file;
} Feed;

// What `take_state` works on, since `report_output` can pass it nothing but the tensor.
static struct {
  Input *input;
  Feed *feed;
  bool resized;
} target;

static size_t next_number(const char **fields, size_t most) {
  char *end;
  long long value = strtoll(*fields, &end, 10);
  if (end == *fields || value < 0 || (size_t)value > most)
    fail(BAD_PLAN, "the plan's stream does not fit its call");
  *fields = end;
  return (size_t)value;
}

static void take_state(const TfLiteTensor *tensor, const void *data) {
  Input *input = target.input;
  FILE *file = target.feed->file;
  if (!file || fseek(file, 0, SEEK_SET) != 0 ||
      (tensor->bytes && fwrite(data, 1, tensor->bytes, file) != tensor->bytes) || fflush(file) != 0)
    fail(BAD_PLAN, "the state for input '%s' cannot be written; is the disk full?",
         input->port.name);
  input->file = target.feed->name;
  input->offset = 0;
  input->size = tensor->bytes;
  if (!tensor->dims || input_fits(input, tensor)) return;
  if (tensor->dims->size > MAX_RANK)
    fail(REFUSED, "input '%s' is fed more than %d dimensions", input->port.name, MAX_RANK);
  input->rank = tensor->dims->size;
  memcpy(input->shape, tensor->dims->data, (size_t)input->rank * sizeof(int));
  target.resized = true;
}

static void report_one(const Engine *engine, const Call *call, const Port *output) {
  Port port = *output;
  Call single = *call;
  single.outputs = &port;
  single.output_count = 1;
  engine->report_outputs(&single);
}

static void next_frame(const Engine *engine, Call *frame, Feed *feeds) {
  target.resized = false;
  result_divert_outputs(take_state);
  for (size_t i = 0; i < frame->input_count; i++) {
    target.input = &frame->inputs[i];
    target.feed = &feeds[i];
    if (feeds[i].output) report_one(engine, frame, feeds[i].output);
    else frame->inputs[i].offset += frame->inputs[i].size;
  }
  result_divert_outputs(NULL);
  if (target.resized) engine->prepare(frame);  // a cache that grows with each frame
  engine->fill(frame);
  engine->invoke();
}

void stream_play(const Engine *engine, const Call *call) {
  // An engine may keep a pointer to the call that it was last prepared for.
  static Call frame;
  free(frame.inputs);
  frame = *call;
  frame.inputs = allocate(call->input_count, sizeof(Input));
  memcpy(frame.inputs, call->inputs, call->input_count * sizeof(Input));

  const char *fields = call->stream;
  size_t frames = next_number(&fields, SIZE_MAX);
  Feed *feeds = allocate(call->input_count, sizeof *feeds);
  for (size_t i = 0; i < call->input_count; i++) {
    size_t number = next_number(&fields, call->output_count);
    if (!number) continue;
    feeds[i].output = &call->outputs[number - 1];
    snprintf(feeds[i].name, NAME_SIZE, "farm-state-%zu", i);
    feeds[i].file = fopen(feeds[i].name, "wb");
  }
  Keep *keep = allocate(call->output_count, sizeof *keep);
  for (size_t i = 0; i < call->output_count; i++) keep[i] = (Keep)next_number(&fields, LAST_FRAME);

  report_stage("invoke");
  for (size_t done = 1; done <= frames; done++) {
    for (size_t i = 0; i < call->output_count; i++)
      if (keep[i] == EACH_FRAME || (keep[i] == LAST_FRAME && done == frames))
        report_one(engine, &frame, &call->outputs[i]);
    if (done < frames) next_frame(engine, &frame, feeds);
  }
  for (size_t i = 0; i < call->input_count; i++)
    if (feeds[i].file) fclose(feeds[i].file);
  free(feeds);
  free(keep);
}
