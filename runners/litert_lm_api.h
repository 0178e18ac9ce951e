// The functions of LiteRT-LM's C API 0.x that the runner calls. All its objects are opaque.
#pragma once
#include "system.h"

enum { LM_LOG_VERBOSE = 0, LM_INPUT_TEXT = 0, LM_SAMPLER_TOP_P = 2 };
enum { LM_ACTIVATIONS_FP32 = 0, LM_ACTIVATIONS_FP16 = 1 };

// clang-format off
#define LM_FUNCTIONS(F) \
  F(void, litert_lm_set_min_log_level, int) \
  F(void *, litert_lm_engine_settings_create, const char *, const char *, const char *, \
    const char *) \
  F(void, litert_lm_engine_settings_delete, void *) \
  F(void, litert_lm_engine_settings_set_num_threads, void *, int) \
  F(void, litert_lm_engine_settings_set_cache_dir, void *, const char *) \
  F(void, litert_lm_engine_settings_set_activation_data_type, void *, int) \
  F(void, litert_lm_engine_settings_set_litert_dispatch_lib_dir, void *, const char *) \
  F(void, litert_lm_engine_settings_enable_benchmark, void *) \
  F(void, litert_lm_engine_settings_set_num_prefill_tokens, void *, int) \
  F(void, litert_lm_engine_settings_set_num_decode_tokens, void *, int) \
  F(void *, litert_lm_engine_create, void *) \
  F(void, litert_lm_engine_delete, void *) \
  F(void *, litert_lm_engine_create_session, void *, void *) \
  F(void *, litert_lm_engine_tokenize, void *, const char *) \
  F(const int *, litert_lm_tokenize_result_get_tokens, void *) \
  F(size_t, litert_lm_tokenize_result_get_num_tokens, void *) \
  F(void, litert_lm_tokenize_result_delete, void *) \
  F(void *, litert_lm_sampler_params_create, int) \
  F(void, litert_lm_sampler_params_set_top_k, void *, int) \
  F(void, litert_lm_sampler_params_set_top_p, void *, float) \
  F(void, litert_lm_sampler_params_set_temperature, void *, float) \
  F(void, litert_lm_sampler_params_delete, void *) \
  F(void *, litert_lm_session_config_create, void) \
  F(void, litert_lm_session_config_set_apply_prompt_template, void *, bool) \
  F(void, litert_lm_session_config_set_max_output_tokens, void *, int) \
  F(void, litert_lm_session_config_set_sampler_params, void *, void *) \
  F(void, litert_lm_session_config_delete, void *) \
  F(void *, litert_lm_input_data_create, int, const void *, size_t) \
  F(void, litert_lm_input_data_delete, void *) \
  F(int, litert_lm_session_run_prefill, void *, void **, size_t) \
  F(void *, litert_lm_session_run_decode, void *) \
  F(void *, litert_lm_session_run_text_scoring, void *, const char **, size_t, bool) \
  F(void *, litert_lm_session_get_benchmark_info, void *) \
  F(void, litert_lm_session_delete, void *) \
  F(const char *, litert_lm_responses_get_response_text_at, void *, int) \
  F(int, litert_lm_responses_get_num_token_scores_at, void *, int) \
  F(const float *, litert_lm_responses_get_token_scores_at, void *, int) \
  F(void, litert_lm_responses_delete, void *) \
  F(int, litert_lm_benchmark_info_get_num_prefill_turns, void *) \
  F(int, litert_lm_benchmark_info_get_prefill_token_count_at, void *, int) \
  F(int, litert_lm_benchmark_info_get_decode_token_count_at, void *, int) \
  F(void, litert_lm_benchmark_info_delete, void *)

#define LM_OPTIONAL_FUNCTIONS(F) \
  F(const char *, litert_lm_get_last_error_message, void) \
  F(void, litert_lm_engine_settings_set_gpu_wait_for_weight_uploads, void *, bool)
// clang-format on
