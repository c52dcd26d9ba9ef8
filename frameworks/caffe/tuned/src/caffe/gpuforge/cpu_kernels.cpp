// Compiled alone and with its own flags; see tuning.py.
#include "gpuforge/cpu_kernels.hpp"

#include <algorithm>
#include <cmath>

#include "gpuforge/depthwise_cpu.h"
#include "gpuforge/thread_pool.hpp"

extern "C" void openblas_set_num_threads(int);
// Weak, since OpenBLAS before 0.2.15 lacks it.
extern "C" int openblas_get_num_threads() __attribute__((weak));

namespace gpuforge {
namespace {

// For each task: how many units it has, how many values that is, and the work for some units.

template <typename T>
int Units(const Rectify<T>& t) { return t.count; }
template <typename T>
int Units(const Clip<T>& t) { return t.count; }
template <typename T>
int Units(const sgd::Step<T>& t) { return t.tiles; }
template <typename Task>
int Units(const Task& t) { return t.shape.channels; }

long long Values(const Channels& s) { return 1LL * s.outer * s.channels * s.inner; }
long long Values(const depthwise::Shape& s) { return 1LL * s.images * s.channels * s.input_plane(); }
template <typename T>
long long Size(const Rectify<T>& t) { return t.count; }
template <typename T>
long long Size(const Clip<T>& t) { return t.count; }
template <typename T>
long long Size(const sgd::Step<T>& t) { return 1LL * t.tiles * sgd::kTile; }
template <typename Task>
long long Size(const Task& t) { return Values(t.shape); }

template <typename T>
void Work(const depthwise::Forward<T>& t, int begin, int end) { RunChannels(t, begin, end); }
template <typename T>
void Work(const depthwise::Backward<T>& t, int begin, int end) { RunChannels(t, begin, end); }

template <typename Body>
void Each(int begin, int end, const Body& body) {
#pragma omp simd
  for (int i = begin; i < end; ++i) body(i);
}

template <typename T>
void Work(const Rectify<T> t, int begin, int end) {
  if (t.dy) return Each(begin, end, [=](int i) { t.result[i] = t.dy[i] * (t.x[i] > 0 ? T(1) : t.slope); });
  Each(begin, end, [=](int i) { t.result[i] = t.x[i] * (t.x[i] > 0 ? T(1) : t.slope) + T(0); });
}

template <typename T>
void Work(const Clip<T> t, int begin, int end) {
  if (t.dy) {
    return Each(begin, end, [=](int i) {
      t.result[i] = t.dy[i] * ((t.x[i] >= t.low) & (t.x[i] <= t.high) ? T(1) : T(0));
    });
  }
  Each(begin, end, [=](int i) {
    const T below = t.high < t.x[i] ? t.high : t.x[i];
    t.result[i] = t.low < below ? below : t.low;
  });
}

// Calls body with the index of each value of a channel.
template <typename Body>
void EachOf(const Channels& s, int c, const Body& body) {
  for (int o = 0; o < s.outer; ++o) {
    const int row = (o * s.channels + c) * s.inner;
    Each(row, row + s.inner, body);
  }
}

// The same for a pass over values that are in the cache, which leaves the memory free to bring these
// tensors' next channel. The CPU foresees that by itself only where the rows are long.
template <typename T, typename Body>
void EachOf(const Channels& s, int c, std::initializer_list<const T*> tensors, const Body& body) {
  const int kLine = 64 / sizeof(T), ahead = c + 1 < s.channels && s.inner <= 1024 ? s.inner : 0;
  for (int o = 0; o < s.outer; ++o) {
    const int end = (o * s.channels + c + 1) * s.inner;
    for (const T* tensor : tensors) {
      for (int i = 0; tensor && i < ahead; i += kLine) __builtin_prefetch(tensor + end + i, 0, 2);
    }
    Each(end - s.inner, end, body);
  }
}

// The sums of u(i) and of u(i) * v(i) over a channel.
template <typename T, typename U, typename V>
std::pair<double, double> SumsOf(const Channels& s, int c, const U& u, const V& v) {
  std::pair<double, double> totals(0, 0);
  for (int o = 0; o < s.outer; ++o) {
    const int row = (o * s.channels + c) * s.inner, end = row + s.inner;
    T sum = 0, products = 0;
#pragma omp simd reduction(+ : sum, products)
    for (int i = row; i < end; ++i) {
      sum += u(i);
      products += u(i) * v(i);
    }
    totals.first += sum;
    totals.second += products;
  }
  return totals;
}

template <typename T>
void Work(const Normalise<T> t, int begin, int end) {
  const double count = 1.0 * t.shape.outer * t.shape.inner;
  for (int c = begin; c < end; ++c) {
    if (t.measure) {
      const auto value = [=](int i) { return t.x[i]; };
      const T mean = t.mean[c] = SumsOf<T>(t.shape, c, value, value).first / count;
      const auto centred = [=](int i) { return t.x[i] - mean; };
      t.variance[c] = SumsOf<T>(t.shape, c, centred, centred).second / count;
    }
    const T mean = t.mean[c], inverse = 1 / std::sqrt(t.variance[c] + t.epsilon);
    T* copy = t.copy_of_y ? t.copy_of_y : t.y;
    EachOf(t.shape, c, [=](int i) { copy[i] = t.y[i] = (t.x[i] - mean) * inverse; });
  }
}

template <typename T>
void Work(const NormaliseGradient<T> t, int begin, int end) {
  const double count = 1.0 * t.shape.outer * t.shape.inner;
  for (int c = begin; c < end; ++c) {
    const T inverse = 1 / t.deviation[c];
    if (!t.y) {
      EachOf(t.shape, c, [=](int i) { t.dx[i] = t.dy[i] * inverse; });
      continue;
    }
    const auto sums = SumsOf<T>(t.shape, c, [=](int i) { return t.dy[i]; }, [=](int i) { return t.y[i]; });
    const T mean = sums.first / count, slope = sums.second / count;
    EachOf(t.shape, c, [=](int i) { t.dx[i] = (t.dy[i] - mean - t.y[i] * slope) * inverse; });
  }
}

template <typename T>
void Work(const Scale<T> t, int begin, int end) {
  for (int c = begin; c < end; ++c) {
    const T scale = t.scale[c], bias = t.bias ? t.bias[c] : T(0);
    T* copy = t.copy_of_x ? t.copy_of_x : t.y;
    EachOf(t.shape, c, [=](int i) {
      const T x = t.x[i];
      copy[i] = x;
      t.y[i] = x * scale + bias;
    });
  }
}

template <typename T>
void Work(const ScaleGradient<T> t, int begin, int end) {
  for (int c = begin; c < end; ++c) {
    if (t.dscale || t.dbias) {
      const auto sums = SumsOf<T>(t.shape, c, [=](int i) { return t.dy[i]; }, [=](int i) { return t.x[i]; });
      if (t.dbias) t.dbias[c] += sums.first;
      if (t.dscale) t.dscale[c] += sums.second;
    }
    const T scale = t.scale[c];
    if (t.dx) EachOf(t.shape, c, [=](int i) { t.dx[i] = t.dy[i] * scale; });
  }
}

template <typename T>
void Work(const chain::Forward<T> t, int begin, int end) {
  // An output that is not wanted is written where a later one then overwrites it.
  T *middle = t.middle ? t.middle : t.y, *normal = t.normal ? t.normal : t.y;
  for (int c = begin; c < end; ++c) {
    const T shift = t.Shift(c);
    const auto shifted = [=](int i) { return t.x[i] - shift; };
    const auto sums = t.is_frozen ? std::make_pair(0.0, 0.0) : SumsOf<T>(t.shape, c, shifted, shifted);
    const double both[] = {sums.first, sums.second};
    t.Finish(c, both);
    const T mean = t.mean[c], inverse = 1 / t.deviation[c], scale = t.Scale(c), bias = t.Bias(c);
    EachOf<T>(t.shape, c, {t.x, t.normal}, [=](int i) {
      const T normalised = (t.x[i] - mean) * inverse, z = normalised * scale + bias;
      normal[i] = normalised;
      middle[i] = z;
      t.y[i] = t.activation(z);
    });
  }
}

template <typename T, typename Passed>
void WorkOn(const chain::Backward<T> t, int c, const Passed passed) {
  const T* normal = t.normal ? t.normal : t.dy;
  T mean = 0, slope = 0;
  if (t.needs_sums()) {
    const auto sums = SumsOf<T>(t.shape, c, passed, [=](int i) { return normal[i]; });
    const double both[] = {sums.first, sums.second};
    t.AddToParameters(c, both);
    if (t.needs_means()) mean = both[0] / t.shape.per_channel(), slope = both[1] / t.shape.per_channel();
  }
  const T scale = t.Scale(c), factor = scale / t.deviation[c];
  if (t.dx) {
    if (!t.needs_means()) normal = t.dy;  // Times a slope of zero, and already in the cache.
    EachOf<T>(t.shape, c, {t.dy, t.middle, t.normal}, [=](int i) { t.dx[i] = (passed(i) - mean - normal[i] * slope) * factor; });
  }
  if (t.dmiddle) EachOf(t.shape, c, [=](int i) { t.dmiddle[i] = passed(i) * scale; });
}

template <typename T>
void Work(const chain::Backward<T> t, int begin, int end) {
  for (int c = begin; c < end; ++c) {
    if (t.middle) {
      WorkOn(t, c, [=](int i) { return t.dy[i] * t.activation.Slope(t.middle[i]); });
    } else {
      WorkOn(t, c, [=](int i) { return t.dy[i]; });
    }
  }
}

template <typename T>
void Work(const sgd::Step<T> t, int begin, int end) {
  for (int tile = begin; tile < end; ++tile) {
    const sgd::Tensor<T> one = t.TensorOf(tile);
    const int first = (tile - one.first_tile) * sgd::kTile, last = first + std::min(sgd::kTile, one.count - first);
    if (one.weights) {
      Each(first, last, [=](int i) { t.Update(one, i); });
    } else {
      std::fill(one.gradient + first, one.gradient + last, T(0));
    }
  }
}

// Calls visit(in the input, in the columns, count) for each run of a row that lies within its image.
template <typename Visit>
void EachRun(const depthwise::Shape& s, int c, const Visit& visit) {
  const int height = s.y.output(), width = s.x.output(), stride = s.x.stride;
  for (int tap = 0; tap < s.taps(); ++tap) {
    const int shift = tap % s.x.kernel * s.x.dilation - s.x.pad;
    const int first = RoundedUpShare(std::max(0, -shift), stride);
    const int count = std::min(width, RoundedUpShare(std::max(0, s.x.input - shift), stride)) - first;
    for (int image = 0; image < s.images && count > 0; ++image) {
      const int from = (image * s.channels + c) * s.input_plane() + first * stride + shift;
      const int to = ((c * s.taps() + tap) * s.images + image) * height * width + first;
      for (int row = 0; row < height; ++row) {
        const int y = s.y.Source(row, tap / s.x.kernel);
        if (y >= 0) visit(from + y * s.x.input, to + row * width, count);
      }
    }
  }
}

template <typename T>
void Work(const dense::Unfold<T> t, int begin, int end) {
  const int size = t.s.taps() * t.s.images * t.s.output_plane(), stride = t.s.x.stride, area = t.s.input_plane();
  for (int c = begin; c < end; ++c) {
    if (dense::Shape{t.s, 0}.is_pointwise()) {
      for (int n = 0; n < t.s.images; ++n) std::copy_n(t.input + (n * t.s.channels + c) * area, area, t.columns + c * size + n * area);
      continue;
    }
    std::fill_n(t.columns + c * size, size, T(0));
    EachRun(t.s, c, [=](int from, int to, int count) {
      if (stride == 1) return void(std::copy_n(t.input + from, count, t.columns + to));
      if (stride == 2) return Each(0, count, [=](int i) { t.columns[to + i] = t.input[from + 2 * i]; });
      for (int i = 0; i < count; ++i) t.columns[to + i] = t.input[from + stride * i];
    });
  }
}

template <typename T>
void Work(const dense::Fold<T> t, int begin, int end) {
  const int stride = t.s.x.stride, area = t.s.input_plane();
  const bool is_copy = dense::Shape{t.s, 0}.is_pointwise();
  for (int c = begin; c < end; ++c) {
    for (int n = 0; n < t.s.images; ++n) {
      T* plane = t.dinput + (n * t.s.channels + c) * area;
      is_copy ? std::copy_n(t.columns + (c * t.s.images + n) * area, area, plane) : std::fill_n(plane, area, T(0));
    }
    if (is_copy) continue;
    EachRun(t.s, c, [=](int to, int from, int count) {
      if (stride == 1) return Each(0, count, [=](int i) { t.dinput[to + i] += t.columns[from + i]; });
      for (int i = 0; i < count; ++i) t.dinput[to + stride * i] += t.columns[from + i];
    });
  }
}

// Float is what people train in, so only it is worth further copies for newer CPUs.
#define GPUFORGE_DISPATCH(Task)                                                       \
  GPUFORGE_VECTORISED void Dispatch(const Task<float>& task, int begin, int end) {    \
    Work(task, begin, end);                                                           \
  }                                                                                   \
  void Dispatch(const Task<double>& task, int begin, int end) { Work(task, begin, end); }

#define GPUFORGE_EACH_TASK(Do)                                                         \
  Do(Rectify) Do(Clip) Do(Normalise) Do(NormaliseGradient) Do(Scale) Do(ScaleGradient) \
  Do(depthwise::Forward) Do(depthwise::Backward) Do(chain::Forward) Do(chain::Backward) Do(sgd::Step)

GPUFORGE_EACH_TASK(GPUFORGE_DISPATCH)
GPUFORGE_DISPATCH(dense::Unfold)
GPUFORGE_DISPATCH(dense::Fold)

ThreadPool& Pool() {
  static ThreadPool* pool = new ThreadPool(CpuThreads());
  return *pool;
}

}  // namespace

int CpuThreads() {
  static const int count =
      openblas_get_num_threads ? openblas_get_num_threads() : std::thread::hardware_concurrency();
  return std::max(1, count);
}

SerialBlas::SerialBlas(bool is_wanted) : before_(CpuThreads()) {
  if (openblas_get_num_threads) before_ = openblas_get_num_threads();
  if (!is_wanted) before_ = 1;
  if (before_ > 1) openblas_set_num_threads(1);
}

SerialBlas::~SerialBlas() {
  if (before_ > 1) openblas_set_num_threads(before_);
}

void ForEachWithSerialBlas(int count, const std::function<void(int)>& body) {
  const SerialBlas serial;
  Pool().ForEach(count, body);
}

template <typename Task>
void RunOnCpu(const Task& task) {
  const long long kValuesPerBlock = 1 << 16, units = Units(task);
  const int blocks = std::max(1LL, std::min(units, Size(task) / kValuesPerBlock));
  Pool().ForEach(blocks, [&](int block) {
    Dispatch(task, units * block / blocks, units * (block + 1) / blocks);
  });
}

template <typename Task>
void RunAlone(const Task& task) {
  Dispatch(task, 0, task.s.channels);
}

template void RunAlone(const dense::Unfold<float>&);
template void RunAlone(const dense::Unfold<double>&);
template void RunAlone(const dense::Fold<float>&);
template void RunAlone(const dense::Fold<double>&);

#define GPUFORGE_INSTANTIATE(Task)             \
  template void RunOnCpu(const Task<float>&);  \
  template void RunOnCpu(const Task<double>&);

GPUFORGE_EACH_TASK(GPUFORGE_INSTANTIATE)

}  // namespace gpuforge
