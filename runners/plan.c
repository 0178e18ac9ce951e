#include "plan.h"

#include "result.h"
#include "system.h"

#define HEADER "farm-plan\t1"

static int hex_digit(char digit) {
  if (digit >= '0' && digit <= '9') return digit - '0';
  if (digit >= 'A' && digit <= 'F') return digit - 'A' + 10;
  fail(BAD_PLAN, "the plan has a broken escape");
}

// Takes the next field off a line, and undoes its %XX escapes in place.
static char *text(char **line) {
  char *field = strsep(line, "\t"), *to = field;
  if (!field) fail(BAD_PLAN, "a line of the plan has too few fields");
  for (const char *from = field; *from; from++) {
    if (*from == '%') {
      int high = hex_digit(*++from);
      *to++ = (char)(high * 16 + hex_digit(*++from));
    } else {
      *to++ = *from;
    }
  }
  *to = '\0';
  return field;
}

static int64_t number(char **line) {
  char *field = text(line), *end;
  int64_t value = strtoll(field, &end, 10);
  if (end == field || *end || value < 0) fail(BAD_PLAN, "the plan has '%s' for a number", field);
  return value;
}

static int index_of(const char *word, const char *const *words, size_t count) {
  for (size_t i = 0; i < count; i++)
    if (same(word, words[i])) return (int)i;
  fail(BAD_PLAN, "the plan has the unknown word '%s'", word);
}

static void read_option(Settings *settings, char **line) {
  size_t i = settings->option_count++;
  settings->option_keys = resize(settings->option_keys, i + 1, sizeof(char *));
  settings->option_values = resize(settings->option_values, i + 1, sizeof(char *));
  settings->option_keys[i] = text(line);
  settings->option_values[i] = text(line);
}

static void read_mask(Settings *settings, char **line) {
  Mask mask = {.offset = (size_t)number(line)};
  mask.restore = number(line) != 0;
  settings->masks = resize(settings->masks, settings->mask_count + 1, sizeof mask);
  settings->masks[settings->mask_count++] = mask;
}

static bool read_setting(Settings *settings, const char *key, char **line) {
  static const char *const kinds[] = {"cpu", "xnnpack", "gpu", "nnapi", "npu", "external"};
  if (same(key, "runtime")) settings->runtime = text(line);
  else if (same(key, "api")) settings->api = text(line);
  else if (same(key, "model")) settings->model = text(line);
  else if (same(key, "gpu-library")) settings->gpu_library = text(line);
  else if (same(key, "flex-library")) settings->flex_library = text(line);
  else if (same(key, "plugin")) settings->plugin = text(line);
  else if (same(key, "delegate")) settings->delegate = index_of(text(line), kinds, COUNT(kinds));
  else if (same(key, "threads")) settings->threads = (int)number(line);
  else if (same(key, "fp16")) settings->fp16 = number(line) != 0;
  else if (same(key, "use-xnnpack")) settings->use_xnnpack = number(line) != 0;
  else if (same(key, "backend")) settings->backend = text(line);
  else if (same(key, "preference")) settings->preference = text(line);
  else if (same(key, "accelerator")) settings->accelerator = text(line);
  else if (same(key, "cache-folder")) settings->cache_folder = text(line);
  else if (same(key, "cache-token")) settings->cache_token = text(line);
  else if (same(key, "option")) read_option(settings, line);
  else if (same(key, "mask")) read_mask(settings, line);
  else return false;
  return true;
}

static Call *last_call(Plan *plan) {
  if (!plan->step_count || plan->steps[plan->step_count - 1].action != CALL)
    fail(BAD_PLAN, "the plan has a tensor outside a call");
  return &plan->steps[plan->step_count - 1].call;
}

static Port read_port(char **line) {
  const char *name = text(line);
  return (Port){name, (int)number(line)};
}

static void read_input(Call *call, char **line) {
  Input input = {.port = read_port(line)};
  input.file = text(line);
  input.offset = (size_t)number(line);
  input.size = (size_t)number(line);
  while (*line) {
    if (input.rank == MAX_RANK)
      fail(REFUSED, "input '%s' has more than %d dimensions", input.port.name, MAX_RANK);
    input.shape[input.rank++] = (int)number(line);
  }
  call->inputs = resize(call->inputs, call->input_count + 1, sizeof input);
  call->inputs[call->input_count++] = input;
}

static void read_output(Call *call, char **line) {
  call->outputs = resize(call->outputs, call->output_count + 1, sizeof(Port));
  call->outputs[call->output_count++] = read_port(line);
}

static bool has_invoked(const Plan *plan) {
  for (const Step *step = &plan->steps[plan->step_count - 1]; step->action != CALL; step--)
    if (step->action == FIRST || step->count) return true;
  return false;
}

// A call must follow a load, every other step must follow a call, and outputs need an inference.
static void check_order(const Plan *plan, Action next) {
  if (next == LOAD) return;
  if (!plan->step_count || (next != CALL && plan->steps[plan->step_count - 1].action == LOAD) ||
      (next == OUTPUTS && !has_invoked(plan)))
    fail(BAD_PLAN, "the plan's steps are out of order");
}

static Budget read_budget(char **line) {
  Budget budget;
  budget.warmup_ns = number(line);
  budget.duration_ns = number(line);
  budget.iterations = number(line);
  budget.max_iterations = number(line);
  budget.max_recorded = number(line);
  budget.period_ns = number(line);
  return budget;
}

static void read_step(Plan *plan, const char *key, char **line) {
  static const char *const actions[] = {"load",  "call", "first",   "invoke", "outputs",
                                        "graph", "time", "profile", "sustain"};
  Step step = {.action = index_of(key, actions, COUNT(actions))};
  check_order(plan, step.action);
  if (step.action == CALL) step.call.subgraph = (int)number(line);
  if (step.action == CALL && *line) step.call.signature = text(line);
  if (step.action == INVOKE) step.count = number(line);
  if (step.action == TIME || step.action == PROFILE || step.action == SUSTAIN)
    step.budget = read_budget(line);
  plan->settings.profile |= step.action == PROFILE;
  plan->steps = resize(plan->steps, plan->step_count + 1, sizeof step);
  plan->steps[plan->step_count++] = step;
}

Plan plan_read(const char *path) {
  size_t size;
  Plan plan = {.text = file_read(path, &size), .settings = {.threads = 1, .api = "auto"}};
  char *rest = plan.text, *line = strsep(&rest, "\n");
  if (!same(line, HEADER))
    fail(BAD_PLAN, "%s is not a plan of the version this runner reads", path);
  while ((line = strsep(&rest, "\n"))) {
    if (!*line) continue;
    const char *key = text(&line);
    if (same(key, "input")) read_input(last_call(&plan), &line);
    else if (same(key, "output")) read_output(last_call(&plan), &line);
    else if (same(key, "stream")) last_call(&plan)->stream = line;
    else if (!read_setting(&plan.settings, key, &line)) read_step(&plan, key, &line);
  }
  if (!plan.settings.runtime || !plan.settings.model || !plan.step_count)
    fail(BAD_PLAN, "the plan needs a runtime, a model and steps");
  return plan;
}

void plan_free(Plan *plan) {
  for (size_t i = 0; i < plan->step_count; i++) {
    free(plan->steps[i].call.inputs);
    free(plan->steps[i].call.outputs);
  }
  free(plan->settings.masks);
  free(plan->steps);
  free(plan->settings.option_keys);
  free(plan->settings.option_values);
  free(plan->text);
}

void input_read(const Input *input, const TfLiteTensor *tensor, void *destination) {
  if (tensor->type != TFLITE_STRING && tensor->bytes != input->size)
    fail(BAD_PLAN, "input '%s' takes %zu bytes, not %zu", input->port.name, tensor->bytes,
         input->size);
  file_read_range(input->file, input->offset, input->size, destination);
}

bool input_fits(const Input *input, const TfLiteTensor *tensor) {
  const TfLiteIntArray *dims = tensor->dims;
  return dims && dims->size == input->rank &&
         memcmp(dims->data, input->shape, (size_t)input->rank * sizeof(int)) == 0;
}
