#include <map>
#include <vector>

#include "gpuforge/depthwise_gpu.h"
#include "gpuforge/hooks.hpp"

namespace gpuforge {

namespace {

// Grows to the largest that this thread has asked for on the current GPU.
template <typename T>
T* Scratch(const depthwise::Shape& shape) {
  // Never freed: at exit the CUDA runtime may be gone before this thread's storage is.
  static __thread std::map<int, caffe::Blob<T> >* by_device = nullptr;
  if (!by_device) by_device = new std::map<int, caffe::Blob<T> >;
  int device = 0;
  CUDA_CHECK(cudaGetDevice(&device));
  caffe::Blob<T>& scratch = (*by_device)[device];
  scratch.Reshape(std::vector<int>(1, shape.scratch()));
  return scratch.mutable_gpu_data();
}

}  // namespace

template <typename T>
void RunOnGpu(const depthwise::Forward<T>& task) {
  // Reserved now, because all-reduces run during the backward pass. Freeing memory there waits for
  // them, and may hold up the very rank that they are waiting for.
  Scratch<T>(task.shape);
  depthwise::Run(DeviceLauncher{0}, task);
  CUDA_POST_KERNEL_CHECK;
}

template <typename T>
void RunOnGpu(const depthwise::Backward<T>& task) {
  depthwise::Run(DeviceLauncher{0}, task, Scratch<T>(task.shape));
  CUDA_POST_KERNEL_CHECK;
}

template void RunOnGpu(const depthwise::Forward<float>&);
template void RunOnGpu(const depthwise::Forward<double>&);
template void RunOnGpu(const depthwise::Backward<float>&);
template void RunOnGpu(const depthwise::Backward<double>&);

}  // namespace gpuforge
