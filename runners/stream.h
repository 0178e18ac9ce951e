// Streams: one call is made for frame after frame, and outputs can feed the next frame's inputs.
#pragma once
#include "engine.h"

// Plays the rest of a stream whose first frame has just been invoked.
void stream_play(const Engine *engine, const Call *call);
