// Loading a model with the LiteRT API: its environment, accelerators and options.
#pragma once
#include "plan.h"

typedef struct {
  void *environment, *model, *options, *compiled;
  char *content;          // of the model's file, if it is not mapped
  bool may_be_rewritten;  // a compiler plug-in may have given the interpreter another model
} LiteRtSession;

// Finds the functions, refuses a release that is too old, and reports the version.
void litert_attach(void *library);
LiteRtSession litert_open(const Settings *settings);
void litert_close(LiteRtSession *session);

// Every function returns a status, and its reason goes to the log.
#define CHECK(function, ...) litert_check(function(__VA_ARGS__), #function " failed")
void litert_check(int status, const char *failure);
