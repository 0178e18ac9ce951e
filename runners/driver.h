#pragma once

// Reports the GPU and its driver, as told by whichever of OpenCL and OpenGL the delegate loaded.
void driver_report(void);
