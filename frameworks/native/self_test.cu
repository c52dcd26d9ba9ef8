// Checks gpuforge's kernels against plain loops in double, and times them. Needs only nvcc:
//
//   nvcc -O2 -arch=native self_test.cu -o self_test && ./self_test [--no-timing]
//
// The GPU bodies and the CPU kernels are checked on the host; with a GPU, also there.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "batch_norm_cpu.h"
#include "depthwise_cpu.h"
#include "depthwise_gpu.h"

namespace {

using namespace gpuforge;
typedef std::vector<double> Values;

enum Place { kCpuKernels, kGpuBodiesOnHost, kGpu };
const char* const kPlaceNames[] = {"CPU kernels", "GPU bodies on the host", "GPU"};

void Check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("error: %s\n", cudaGetErrorString(status));
  std::exit(2);
}

Values Random(int count, double mean = 0, double deviation = 1) {
  static std::mt19937 generator(1);
  std::normal_distribution<float> normal(mean, deviation);
  Values values(count);
  for (double& value : values) value = normal(generator);
  return values;
}

// Memory that the place under test can reach.
template <typename T>
class Buffer {
 public:
  Buffer(Place place, const Values& values) : host_(values.begin(), values.end()), device_(nullptr) {
    if (place != kGpu) return;
    Check(cudaMalloc(&device_, host_.size() * sizeof(T)));
    Check(cudaMemcpy(device_, host_.data(), host_.size() * sizeof(T), cudaMemcpyHostToDevice));
  }
  Buffer(Place place, int count) : Buffer(place, Values(count)) {}
  Buffer(const Buffer&) = delete;
  ~Buffer() {
    if (device_) cudaFree(device_);
  }
  operator T*() { return device_ ? device_ : host_.data(); }

  // The largest difference, relative to the largest wanted value. A NaN counts as infinite.
  double ErrorFrom(const Values& wanted) {
    if (device_) Check(cudaMemcpy(host_.data(), device_, host_.size() * sizeof(T), cudaMemcpyDeviceToHost));
    double worst = 0, scale = 1e-30;
    for (size_t i = 0; i < wanted.size(); ++i) {
      worst = host_[i] == host_[i] ? std::fmax(worst, std::fabs(host_[i] - wanted[i])) : HUGE_VAL;
      scale = std::fmax(scale, std::fabs(wanted[i]));
    }
    return worst / scale;
  }

 private:
  std::vector<T> host_;
  T* device_;
};

template <typename T>
struct Depthwise {
  depthwise::Shape s;
  Values x, w, b, dy;
  Buffer<T> input, weights, bias, doutput, output, dinput, dweights, dbias, scratch;

  Depthwise(Place p, const depthwise::Shape& shape)
      : s(shape), x(Random(s.images * s.channels * s.input_plane())),
        w(Random(s.channels * s.taps())), b(Random(s.channels)),
        dy(Random(s.images * s.channels * s.output_plane())), input(p, x), weights(p, w),
        bias(p, b), doutput(p, dy), output(p, dy), dinput(p, x), dweights(p, w), dbias(p, b),
        scratch(p, s.scratch()) {}

  void Run(Place place) {
    const depthwise::Forward<T> forward{s, input, weights, bias, output};
    const depthwise::Backward<T> backward{s, input, weights, doutput, dinput, dweights, dbias};
    if (place == kCpuKernels) {
      RunChannels(forward, 0, s.channels), RunChannels(backward, 0, s.channels);
    } else if (place == kGpuBodiesOnHost) {
      depthwise::Run(HostLauncher(), forward), depthwise::Run(HostLauncher(), backward, +scratch);
    } else {
      depthwise::Run(DeviceLauncher{0}, forward), depthwise::Run(DeviceLauncher{0}, backward, +scratch);
    }
  }

  // Each pass reads or writes its tensors once.
  double Bytes() const { return sizeof(T) * (3.0 * x.size() + 2.0 * dy.size()); }

  double Error() {
    Values y(dy.size()), dx(x.size()), dw = w, db = b;  // Parameter gradients are added to.
    for (size_t i = 0; i < y.size(); ++i) {
      const int plane = i / s.output_plane(), c = plane % s.channels, at = i % s.output_plane();
      y[i] = b[c];
      db[c] += dy[i];
      for (int tap = 0; tap < s.taps(); ++tap) {
        const int row = at / s.x.output() * s.y.stride - s.y.pad + tap / s.x.kernel * s.y.dilation;
        const int column = at % s.x.output() * s.x.stride - s.x.pad + tap % s.x.kernel * s.x.dilation;
        if (row < 0 || row >= s.y.input || column < 0 || column >= s.x.input) continue;
        const int source = (plane * s.y.input + row) * s.x.input + column, k = c * s.taps() + tap;
        y[i] += w[k] * x[source];
        dx[source] += w[k] * dy[i];
        dw[k] += x[source] * dy[i];
      }
    }
    return output.ErrorFrom(y) + dinput.ErrorFrom(dx) + dweights.ErrorFrom(dw) + dbias.ErrorFrom(db);
  }
};

struct BatchNorm {
  batch_norm::Shape s;
  Values x, g, b, dy;
  Buffer<float> input, scale, offset, doutput, output, mean, variance, dinput, dscale, doffset, scratch;

  BatchNorm(Place p, const batch_norm::Shape& shape)
      : s(shape), x(Random(s.size(), 20, 1)), g(Random(s.channels, 2, 0.3)),
        b(Random(s.channels, 3, 1)), dy(Random(s.size())), input(p, x), scale(p, g), offset(p, b),
        doutput(p, dy), output(p, x), mean(p, g), variance(p, g), dinput(p, x), dscale(p, g),
        doffset(p, g), scratch(p, s.scratch()) {}

  void Run(Place place) {
    const batch_norm::Parameters parameters{scale, offset, mean, variance, 1e-3f};
    RunTask(place, batch_norm::ForwardTask{s, parameters, input, output, mean, variance});
    RunTask(place, batch_norm::BackwardTask{s, parameters, input, doutput, dinput, dscale, doffset});
  }

  template <typename Task>
  void RunTask(Place place, const Task& task) {
    if (place == kCpuKernels) return RunOnCpu(HostLauncher(), task);
    if (place == kGpuBodiesOnHost) return batch_norm::Run(HostLauncher(), task, scratch);
    batch_norm::Run(DeviceLauncher{0}, task, scratch);
  }

  // Each pass must read its inputs twice, since it needs their sums before it can write.
  double Bytes() const { return sizeof(float) * 8.0 * x.size(); }

  double Error() {
    const int n = s.per_channel();
    Values m(s.channels), v = m, dg = m, db = m, normal = x, passed = x, y = x, dx = x;
    const auto each = [&](const std::function<void(int, int)>& body) {
      for (int i = 0; i < s.size(); ++i) body(i, i / s.inner % s.channels);
    };
    each([&](int i, int c) { m[c] += x[i] / n; });
    each([&](int i, int c) { v[c] += (x[i] - m[c]) * (x[i] - m[c]) / n; });
    each([&](int i, int c) {
      normal[i] = (x[i] - m[c]) / std::sqrt(v[c] + 1e-3);
      y[i] = std::fmin(std::fmax(normal[i] * g[c] + b[c], 0), 6);
      passed[i] = y[i] > 0 && y[i] < 6 ? dy[i] : 0;
      db[c] += passed[i];
      dg[c] += passed[i] * normal[i];
    });
    each([&](int i, int c) {
      dx[i] = (passed[i] - db[c] / n - normal[i] * dg[c] / n) * g[c] / std::sqrt(v[c] + 1e-3);
    });
    return output.ErrorFrom(y) + mean.ErrorFrom(m) + variance.ErrorFrom(v) + dinput.ErrorFrom(dx) +
           dscale.ErrorFrom(dg) + doffset.ErrorFrom(db);
  }
};

template <typename Case, typename Shape>
bool Passes(const char* name, Place place, const std::vector<Shape>& shapes, double tolerance) {
  double worst = 0;
  for (const Shape& shape : shapes) {
    Case one(place, shape);
    one.Run(place);
    worst = std::fmax(worst, one.Error());
  }
  std::printf("%s: %s, %s, %zu shapes, worst error %.1e\n", worst <= tolerance ? "ok" : "FAILED",
              name, kPlaceNames[place], shapes.size(), worst);
  return worst <= tolerance;
}

// The median of several rounds, in milliseconds for one call.
double Milliseconds(const std::function<void()>& work) {
  const int kCalls = 20;
  cudaEvent_t start, stop;
  Check(cudaEventCreate(&start));
  Check(cudaEventCreate(&stop));
  std::vector<float> rounds(7);
  for (float& round : rounds) {
    Check(cudaEventRecord(start));
    for (int call = 0; call < kCalls; ++call) work();
    Check(cudaEventRecord(stop));
    Check(cudaEventSynchronize(stop));
    Check(cudaEventElapsedTime(&round, start, stop));
  }
  Check(cudaGetLastError());
  std::sort(rounds.begin(), rounds.end());
  return rounds[rounds.size() / 2] / kCalls;
}

// In bytes read and written each millisecond, by a copy that no cache holds.
double MemorySpeed() {
  const size_t kBytes = 256 << 20;
  char* memory = nullptr;
  Check(cudaMalloc(&memory, 2 * kBytes));
  const double time = Milliseconds([&] { Check(cudaMemcpyAsync(memory, memory + kBytes, kBytes, cudaMemcpyDeviceToDevice)); });
  Check(cudaFree(memory));
  return 2 * kBytes / time;
}

template <typename Case, typename Shape>
void Time(const char* name, const Shape& shape, double memory_speed) {
  Case one(kGpu, shape);
  const double time = Milliseconds([&] { one.Run(kGpu); }), limit = one.Bytes() / memory_speed;
  std::printf("time: %s, forward and backward: %.3f ms; %.3f at memory speed\n", name, time, limit);
}

std::vector<depthwise::Shape> DepthwiseShapes() {
  std::vector<depthwise::Axis> axes;
  for (int input : {1, 7, 12}) {
    for (int kernel : {1, 2, 3, 5}) {
      for (int stride : {1, 2, 3}) {
        for (int pad : {0, 1, 3}) {
          for (int dilation : {1, 2}) {
            if (input + 2 * pad > dilation * (kernel - 1)) axes.push_back({input, kernel, stride, pad, dilation});
          }
        }
      }
    }
  }
  std::vector<depthwise::Shape> shapes{{2, 2, {112, 3, 1, 1, 1}, {112, 3, 1, 1, 1}},
                                       {3, 2, {75, 3, 2, 1, 1}, {150, 3, 2, 1, 1}}};
  for (size_t i = 0; i < axes.size(); ++i) {
    shapes.push_back({2, 3, axes[i], axes[i]});
    shapes.push_back({2, 3, axes[i], axes[(i * 37 + 11) % axes.size()]});
  }
  return shapes;
}

}  // namespace

int main(int argc, char** argv) {
  int gpus = 0;
  if (cudaGetDeviceCount(&gpus) != cudaSuccess) gpus = 0;
  const std::vector<batch_norm::Shape> norms{{70, 3, 1}, {1500, 37, 1}, {3, 5, 7}, {40, 3, 49}, {2, 4, 900}};
  bool passed = true;
  for (Place place : {kCpuKernels, kGpuBodiesOnHost, kGpu}) {
    if (place == kGpu && !gpus) break;
    passed &= Passes<Depthwise<float> >("depthwise float", place, DepthwiseShapes(), 1e-4);
    passed &= Passes<Depthwise<double> >("depthwise double", place, DepthwiseShapes(), 1e-12);
    passed &= Passes<BatchNorm>("BatchNorm + ReLU6", place, norms, 1e-4);
  }
  if (!gpus) {
    std::printf("There is no GPU here: nothing ran on one, and nothing was timed.\n");
    return !passed;
  }
  if (argc > 1 && std::string(argv[1]) == "--no-timing") return !passed;
  const double speed = MemorySpeed();
  std::printf("memory speed: %.0f GB/s\n", speed / 1e6);
  const depthwise::Axis large{112, 3, 1, 1, 1}, halved{112, 3, 2, 1, 1}, small{14, 3, 1, 1, 1}, wide{28, 5, 1, 2, 1};
  Time<Depthwise<float> >("depthwise 32x32x112x112", depthwise::Shape{32, 32, large, large}, speed);
  Time<Depthwise<float> >("depthwise 32x64x112x112, stride 2", depthwise::Shape{32, 64, halved, halved}, speed);
  Time<Depthwise<float> >("depthwise 32x512x14x14", depthwise::Shape{32, 512, small, small}, speed);
  Time<Depthwise<float> >("depthwise 32x240x28x28, 5x5", depthwise::Shape{32, 240, wide, wide}, speed);
  Time<BatchNorm>("BatchNorm + ReLU6 32x64x112x112", batch_norm::Shape{32, 64, 112 * 112}, speed);
  Time<BatchNorm>("BatchNorm + ReLU6 32x112x112x64, channels last", batch_norm::Shape{32 * 112 * 112, 64, 1}, speed);
  Time<BatchNorm>("BatchNorm + ReLU6 32x512x14x14", batch_norm::Shape{32, 512, 14 * 14}, speed);
  return !passed;
}
