// The engine for language models, through LiteRT-LM's C API.
//
// A call with one input, the prompt, is timed: an inference is a turn, which prefills and decodes
// fixed numbers of tokens. A call with a second input, the desktop's text, is judged: an inference
// writes the device's own text, and scores both texts token by token.
#include "engine.h"
#include "litert_lm_api.h"

#ifdef __APPLE__
#include <dirent.h>
#include <sys/stat.h>
#else
#include "device/posix.h"
#endif

LM_FUNCTIONS(DECLARE)
LM_OPTIONAL_FUNCTIONS(DECLARE)

enum { TYPE_FLOAT32 = 1, TYPE_INT32 = 2 };  // TFLite's numbers, which the result file uses
enum { LONGEST_TOKEN = 64 };  // characters
enum { TEXT, TOKENS, OWN_SCORES, SCORES, OUTPUT_COUNT };  // in the order of the call's outputs

typedef struct {
  int type, count;
  size_t bytes;
  void *data;
} Output;

static void *library, *engine, *session_config;
static const Settings *settings;
static char *prompt, *desktop_text;
static Output outputs[OUTPUT_COUNT];
static uint64_t cache_before;

static _Noreturn void refuse(const char *what) {
  const char *said = litert_lm_get_last_error_message ? litert_lm_get_last_error_message() : NULL;
  fail(REFUSED, "LiteRT-LM could not %s%s%s", what, said ? ": " : "", said ? said : "");
}

static void *made(void *object, const char *what) {
  if (!object) refuse(what);
  return object;
}

// The number that the plan gives for an option, or 0.
static int option(const char *key) {
  for (size_t i = 0; i < settings->option_count; i++)
    if (same(settings->option_keys[i], key))
      return (int)strtoll(settings->option_values[i], NULL, 10);
  return 0;
}

// An option `switch/NAME` or `number/NAME` is passed to the runtime's function that sets NAME.
static void pass_options(void *engine_settings) {
  for (size_t i = 0; i < settings->option_count; i++) {
    const char *key = settings->option_keys[i];
    bool is_switch = !strncmp(key, "switch/", 7);
    if (!is_switch && strncmp(key, "number/", 7)) continue;
    char name[128];
    snprintf(name, sizeof name, "litert_lm_engine_settings_set_%s", key + 7);
    void (*set_switch)(void *, bool), (*set_number)(void *, int);
    *(void **)&set_switch = *(void **)&set_number = library_require(library, name, REFUSED);
    if (is_switch) set_switch(engine_settings, option(key) != 0);
    else set_number(engine_settings, option(key));
  }
}

// A digest of the names and sizes of the model's cache files, or 0 if it has none.
static uint64_t cache_digest(void) {
  DIR *folder = settings->cache_folder ? opendir(settings->cache_folder) : NULL;
  if (!folder) return 0;
  uint64_t sum = 0;
  for (struct dirent *entry; (entry = readdir(folder));) {
    char path[512];
    struct stat file;
    snprintf(path, sizeof path, "%s/%s", settings->cache_folder, entry->d_name);
    if (strncmp(entry->d_name, settings->cache_token, strlen(settings->cache_token))) continue;
    if (stat(path, &file) || !file.st_size) continue;
    uint64_t digest = (uint64_t)file.st_size;
    for (const char *c = entry->d_name; *c; c++) digest = digest * 31 + (unsigned char)*c;
    sum += digest;
  }
  closedir(folder);
  return sum;
}

static void attach(void *runtime, const Settings *given) {
  library = runtime;
  settings = given;
  LM_FUNCTIONS(REQUIRE)
  LM_OPTIONAL_FUNCTIONS(LOOK_UP)
  // From version 1.0 the same names return a status. This function came with that change.
  if (dlsym(library, "litert_lm_speculative_decoding_config_create"))
    fail(NO_RUNTIME, "%s has version 1 of LiteRT-LM's C API, and the runner calls version 0",
         settings->runtime);
  // Only the verbose log tells which delegate took the operators.
  litert_lm_set_min_log_level(LM_LOG_VERBOSE);
  cache_before = cache_digest();
}

static void configure_sessions(bool timed) {
  session_config = made(litert_lm_session_config_create(), "configure a session");
  litert_lm_session_config_set_apply_prompt_template(session_config, false);
  if (timed) return;  // It samples as the model's file says, like the runtime's own benchmark.
  void *greedy = made(litert_lm_sampler_params_create(LM_SAMPLER_TOP_P), "make a sampler");
  litert_lm_sampler_params_set_top_k(greedy, 1);
  litert_lm_sampler_params_set_top_p(greedy, 1);
  litert_lm_sampler_params_set_temperature(greedy, 1);
  litert_lm_session_config_set_sampler_params(session_config, greedy);
  litert_lm_sampler_params_delete(greedy);
  litert_lm_session_config_set_max_output_tokens(session_config, option("decode-tokens"));
}

static void load(void) {
  void *wanted = litert_lm_engine_settings_create(settings->model, settings->backend, NULL, NULL);
  made(wanted, "read the model");
  const char *cache = settings->cache_folder ? settings->cache_folder : ":nocache";
  litert_lm_engine_settings_set_cache_dir(wanted, cache);
  if (settings->delegate == NPU) {
    char here[512];
    if (getcwd(here, sizeof here))
      litert_lm_engine_settings_set_litert_dispatch_lib_dir(wanted, here);
  } else if (settings->delegate == GPU) {
    int type = settings->fp16 ? LM_ACTIVATIONS_FP16 : LM_ACTIVATIONS_FP32;
    litert_lm_engine_settings_set_activation_data_type(wanted, type);
    // Otherwise the end of loading would count as part of the first prefill.
    if (litert_lm_engine_settings_set_gpu_wait_for_weight_uploads)
      litert_lm_engine_settings_set_gpu_wait_for_weight_uploads(wanted, true);
  } else {
    litert_lm_engine_settings_set_num_threads(wanted, settings->threads);
  }
  pass_options(wanted);
  int prompt_tokens = option("prompt-tokens");
  if (prompt_tokens) {  // The runtime then pads or cuts the prompt, and ignores stop tokens.
    litert_lm_engine_settings_enable_benchmark(wanted);
    litert_lm_engine_settings_set_num_prefill_tokens(wanted, prompt_tokens);
    litert_lm_engine_settings_set_num_decode_tokens(wanted, option("decode-tokens"));
  }
  engine = made(litert_lm_engine_create(wanted), "load the model");
  litert_lm_engine_settings_delete(wanted);
  configure_sessions(prompt_tokens != 0);
}

static void prepare(const Call *call) {
  if (!call->input_count || call->output_count > OUTPUT_COUNT)
    fail(BAD_PLAN, "the call does not fit a language model");
}

static char *text_of(const Input *input) {
  char *text = allocate(input->size + 1, 1);
  file_read_range(input->file, input->offset, input->size, text);
  return text;
}

static void fill(const Call *call) {
  free(prompt);
  free(desktop_text);
  prompt = text_of(&call->inputs[0]);
  desktop_text = call->input_count > 1 ? text_of(&call->inputs[1]) : NULL;
}

static void *new_session(void) {
  return made(litert_lm_engine_create_session(engine, session_config), "start a session");
}

// Prefills one text, or two that are tokenised apart.
static void prefill(void *session, const char *first, const char *second) {
  const char *texts[] = {first, second};
  void *inputs[2];
  size_t count = second ? 2 : 1;
  for (size_t i = 0; i < count; i++) {
    inputs[i] = litert_lm_input_data_create(LM_INPUT_TEXT, texts[i], strlen(texts[i]));
    made(inputs[i], "take the prompt");
  }
  if (litert_lm_session_run_prefill(session, inputs, count)) refuse("prefill the prompt");
  for (size_t i = 0; i < count; i++) litert_lm_input_data_delete(inputs[i]);
}

// The times are by our own clock. The counts are the runtime's, so that a short turn is noticed.
static void time_turn(void) {
  void *session = new_session();
  int64_t began_ns = now_ns();
  prefill(session, prompt, NULL);
  int64_t prefilled_ns = now_ns();
  void *responses = made(litert_lm_session_run_decode(session), "decode");
  int64_t ended_ns = now_ns();
  void *counts = made(litert_lm_session_get_benchmark_info(session), "count the tokens");
  int64_t prompt_tokens = 0;
  for (int i = 0; i < litert_lm_benchmark_info_get_num_prefill_turns(counts); i++)
    prompt_tokens += litert_lm_benchmark_info_get_prefill_token_count_at(counts, i);
  result_begin("turn");
  result_number(prompt_tokens);
  result_number(litert_lm_benchmark_info_get_decode_token_count_at(counts, 0));
  result_number(prefilled_ns - began_ns);
  result_number(ended_ns - prefilled_ns);
  result_end();
  litert_lm_benchmark_info_delete(counts);
  litert_lm_responses_delete(responses);
  litert_lm_session_delete(session);
}

static void keep(int which, int type, const void *data, size_t count) {
  size_t bytes = type == TFLITE_UINT8 ? count : 4 * count;
  free(outputs[which].data);
  outputs[which] = (Output){type, (int)count, bytes, allocate(bytes + 1, 1)};
  if (bytes) memcpy(outputs[which].data, data, bytes);
}

// Leaves the output empty if the runtime cannot score the text.
static void score_after(int which, const char *first, const char *second, const char *text) {
  keep(which, TYPE_FLOAT32, NULL, 0);
  if (!*text) return;
  void *session = new_session();
  prefill(session, first, second);
  void *responses = litert_lm_session_run_text_scoring(session, &text, 1, true);
  if (responses) {
    const float *scores = litert_lm_responses_get_token_scores_at(responses, 0);
    int count = scores ? litert_lm_responses_get_num_token_scores_at(responses, 0) : 0;
    keep(which, TYPE_FLOAT32, scores, (size_t)count);
    litert_lm_responses_delete(responses);
  }
  litert_lm_session_delete(session);
}

// In release 0.18, scoring overwrites the prompt's last token but one. Then two prompts that differ
// only in that token give the same scores. Repeating the prompt's last token makes up for it.
static bool scoring_drops_a_token(void) {
  score_after(SCORES, "a b.", NULL, " one two");
  score_after(OWN_SCORES, "a c.", NULL, " one two");
  const float *first = outputs[SCORES].data, *second = outputs[OWN_SCORES].data;
  for (int i = 0; i < outputs[SCORES].count && i < outputs[OWN_SCORES].count; i++)
    if (first[i] - second[i] > 1e-3f || second[i] - first[i] > 1e-3f) return false;
  return true;
}

static void tokenise(const char *text) {
  void *tokens = made(litert_lm_engine_tokenize(engine, text), "tokenise a text");
  keep(TOKENS, TYPE_INT32, litert_lm_tokenize_result_get_tokens(tokens),
       litert_lm_tokenize_result_get_num_tokens(tokens));
  litert_lm_tokenize_result_delete(tokens);
}

// The end of the prompt that is its last token, or NULL if that token is not text by itself.
static const char *last_token(void) {
  tokenise(prompt);
  if (!outputs[TOKENS].count) return NULL;
  int last = ((int *)outputs[TOKENS].data)[outputs[TOKENS].count - 1], characters = 0;
  for (const char *end = prompt + strlen(prompt); end > prompt && characters < LONGEST_TOKEN;) {
    if ((*--end & 0xC0) == 0x80) continue;  // the middle of a character in UTF-8
    characters++;
    tokenise(end);
    if (outputs[TOKENS].count == 1 && *(int *)outputs[TOKENS].data == last) return end;
  }
  return NULL;
}

static void write_and_score(void) {
  static int drops_a_token = -1;
  if (drops_a_token < 0) drops_a_token = scoring_drops_a_token();
  const char *repeated = drops_a_token ? last_token() : NULL;

  void *session = new_session();
  prefill(session, prompt, NULL);
  void *responses = made(litert_lm_session_run_decode(session), "decode");
  const char *written = litert_lm_responses_get_response_text_at(responses, 0);
  keep(TEXT, TFLITE_UINT8, written, written ? strlen(written) : 0);
  litert_lm_responses_delete(responses);
  litert_lm_session_delete(session);

  const char *text = outputs[TEXT].data;
  tokenise(text);
  score_after(SCORES, prompt, repeated, desktop_text);
  if (!same(text, desktop_text)) score_after(OWN_SCORES, prompt, repeated, text);
  else keep(OWN_SCORES, TYPE_FLOAT32, outputs[SCORES].data, (size_t)outputs[SCORES].count);
}

static void invoke(void) {
  if (desktop_text) write_and_score();
  else time_turn();
}

static void report_outputs(const Call *call) {
  TfLiteIntArray *dims = allocate(2, sizeof(int));
  dims->size = 1;
  for (size_t i = 0; i < call->output_count; i++) {
    dims->data[0] = outputs[i].count;
    TfLiteTensor tensor = {.type = outputs[i].type, .dims = dims, .bytes = outputs[i].bytes};
    report_output(call->outputs[i].name, &tensor, outputs[i].data);
  }
  free(dims);
}

// The caches were warm if the runtime found some, and had nothing to add.
static void report_caches(const Call *call) {
  (void)call;
  bool warm = cache_before && cache_before == cache_digest();
  report_text("caches", !settings->cache_folder ? "off" : warm ? "warm" : "cold");
}

static void unload(void) {
  litert_lm_session_config_delete(session_config);
  litert_lm_engine_delete(engine);
}

const Engine litert_lm_engine = {
    .name = "litert-lm",
    .entry_point = "litert_lm_engine_create",
    .attach = attach,
    .load = load,
    .prepare = prepare,
    .fill = fill,
    .invoke = invoke,
    .report_outputs = report_outputs,
    .invoke_profiled = invoke,
    .report_graph = report_caches,
    .unload = unload,
};
