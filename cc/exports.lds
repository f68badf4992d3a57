/* Kernels register themselves on load, so only the ctypes calls are exported. */
{
  global: TfOnehot*;
  local: *;
};
