// A 1x1 convolution on a CPU that has FMA. BLAS would clear each output and copy both operands before
// it began; this reads the weights where they are, and fetches the next columns while it multiplies.
// Compiled alone and with its own flags; see tuning.py.
#include "gpuforge/cpu_kernels.hpp"

#if GPUFORGE_CHOOSES_INSTRUCTIONS

#include <xmmintrin.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <numeric>
#include <vector>

namespace gpuforge {
namespace {

// A tile of the result has this many rows, and stays in registers.
const int kRows = 6;
// The images lie side by side, and a task takes about this many of their columns.
const int kColumns = 448;
const int kLine = 16, kWidest = 64;

enum Use { kPanel, kWeights, kSums, kUses };

float* Buffer(Use use, size_t count) {
  static thread_local std::vector<float> buffers[kUses];
  if (buffers[use].size() < count + kLine) buffers[use].resize(count + kLine);
  return buffers[use].data() + -reinterpret_cast<uintptr_t>(buffers[use].data()) / sizeof(float) % kLine;
}

void Transpose(const float* from, int from_pitch, int rows, int columns, float* to, int to_pitch) {
  for (int r = 0; r < rows; r += 4) {
    int c = 0;
    for (; r + 4 <= rows && c + 4 <= columns; c += 4) {
      __m128 v[4];
      for (int i = 0; i < 4; ++i) v[i] = _mm_loadu_ps(from + (r + i) * from_pitch + c);
      _MM_TRANSPOSE4_PS(v[0], v[1], v[2], v[3]);
      for (int i = 0; i < 4; ++i) _mm_storeu_ps(to + (c + i) * to_pitch + r, v[i]);
    }
    for (; c < columns; ++c) {
      for (int i = r; i < std::min(r + 4, rows); ++i) to[c * to_pitch + i] = from[i * from_pitch + c];
    }
  }
}

// A range of columns, as runs that each lie within one image.
struct Columns {
  struct Run {
    int image, pixel, column, count;
  };

  Columns(int area, int begin, int end) : area(area), count(end - begin) {
    for (int at = begin; at < end; at += runs[size++].count) {
      runs[size] = Run{at / area, at % area, at - begin, std::min(end - at, area - at % area)};
    }
  }
  const Run* begin() const { return runs; }
  const Run* end() const { return runs + size; }
  int Offset(const Run& run, int channels, int c) const { return (run.image * channels + c) * area + run.pixel; }

  void Prefetch(const float* tensor, int channels, int first, int last) const {
    for (const Run& run : *this) {
      for (int c = first; c < std::min(last, channels); ++c) {
        for (int i = 0; i < run.count; i += kLine) __builtin_prefetch(tensor + Offset(run, channels, c) + i, 0, 2);
      }
    }
  }

  int area, count, size = 0;
  Run runs[kColumns];
};

// output = weights * input + bias, over the channels. `bias` may be null.
struct Product {
  int inputs, outputs;
  const float *weights, *bias, *input;
  float* output;
};

// sums += doutput * input', over the columns. A row of the sums is padded to whole panels.
struct WeightSums {
  int inputs, outputs;
  const float *input, *doutput;
  float* sums;

  int pitch() const { return RoundedUpShare(inputs, kWidest) * kWidest; }
};

template <int kLanes, int kMostVectors>
struct Multiplier {
  typedef float Vector __attribute__((vector_size(kLanes * sizeof(float))));
  enum { kWidth = kLanes * kMostVectors };

  // tile += the rows of `a` times the panel.
  template <int kVectors>
  static void Add(const float* a, size_t pitch, int depth, const float* panel, float* tile) {
    Vector sums[kRows][kVectors], *stored = reinterpret_cast<Vector*>(tile);
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) sums[r][v] = stored[r * kMostVectors + v];
    }
    for (int k = 0; k < depth; ++k, ++a, panel += kWidth) {
      for (int r = 0; r < kRows; ++r) {
        for (int v = 0; v < kVectors; ++v) sums[r][v] += a[r * pitch] * reinterpret_cast<const Vector*>(panel)[v];
      }
    }
    for (int r = 0; r < kRows; ++r) {
      for (int v = 0; v < kVectors; ++v) stored[r * kMostVectors + v] = sums[r][v];
    }
  }

  static void Add(int width, const float* a, int pitch, int depth, const float* panel, float* tile) {
    if (width <= kLanes) return Add<1>(a, pitch, depth, panel, tile);
    if (width <= 2 * kLanes) return Add<2>(a, pitch, depth, panel, tile);
    Add<kMostVectors>(a, pitch, depth, panel, tile);
  }

  static void Copy(const float* from, int count, float* to) {
    if (count < kLanes) return void(std::copy_n(from, count, to));
    for (int i = 0; i < count; i += kLanes) {
      const int at = std::min(i, count - kLanes);
      std::memcpy(to + at, from + at, sizeof(Vector));
    }
  }

  static void Run(const Product& p, int area, int begin, int end) {
    float *panel = Buffer(kPanel, (p.inputs + kRows) * kWidth), *tile = panel + p.inputs * kWidth;
    const int share = RoundedUpShare(p.inputs, RoundedUpShare(p.outputs, kRows));
    for (int at = begin; at < end; at += kWidth) {
      const int middle = std::min<int>(at + kWidth, end);
      const Columns own(area, at, middle), next(area, middle, std::min<int>(middle + kWidth, end));
      if (own.count < kWidth) std::fill_n(panel, p.inputs * kWidth, 0.f);
      for (const Columns::Run& run : own) {
        const float* from = p.input + own.Offset(run, p.inputs, 0);
        for (int c = 0; c < p.inputs; ++c) Copy(from + c * area, run.count, panel + c * kWidth + run.column);
      }
      for (int row = 0; row < p.outputs; row += kRows) {
        const int first = std::min(row, p.outputs - kRows);  // The last tile overlaps the one before.
        next.Prefetch(p.input, p.inputs, row / kRows * share, (row / kRows + 1) * share);
        own.Prefetch(p.output, p.outputs, row + kRows, row + 2 * kRows);
        for (int r = 0; r < kRows; ++r) std::fill_n(tile + r * kWidth, int(kWidth), p.bias ? p.bias[first + r] : 0.f);
        Add(own.count, p.weights + first * p.inputs, p.inputs, p.inputs, panel, tile);
        for (const Columns::Run& run : own) {
          float* to = p.output + own.Offset(run, p.outputs, first);
          for (int r = 0; r < kRows; ++r) Copy(tile + r * kWidth + run.column, run.count, to + r * area);
        }
      }
    }
  }

  static void Run(const WeightSums& p, int area, int begin, int end) {
    const Columns own(area, begin, end);
    float *panel = Buffer(kPanel, (own.count + kRows) * kWidth), *tile = panel + own.count * kWidth;
    const int share = RoundedUpShare(kWidth, RoundedUpShare(p.outputs, kRows));
    for (int c = 0; c < p.inputs; c += kWidth) {
      const int width = std::min<int>(kWidth, p.inputs - c);
      if (width < kWidth) std::fill_n(panel, own.count * kWidth, 0.f);
      for (const Columns::Run& run : own) {
        Transpose(p.input + own.Offset(run, p.inputs, c), area, width, run.count, panel + run.column * kWidth, kWidth);
      }
      for (int row = 0; row < p.outputs; row += kRows) {
        const int first = std::min(row, p.outputs - kRows), ahead = c + kWidth + row / kRows * share;
        own.Prefetch(p.input, p.inputs, ahead, ahead + share);
        float* sums = p.sums + first * p.pitch() + c;
        for (int i = 0; i < kRows * kWidth; i += kLine) __builtin_prefetch(sums + i / kWidth * p.pitch() + i % kWidth);
        std::fill_n(tile, kRows * kWidth, 0.f);
        for (const Columns::Run& run : own) {
          Add(width, p.doutput + own.Offset(run, p.outputs, first), area, run.count, panel + run.column * kWidth, tile);
        }
        for (int r = row - first; r < kRows; ++r) {
#pragma omp simd
          for (int i = 0; i < kWidth; ++i) sums[r * p.pitch() + i] += tile[r * kWidth + i];
        }
      }
    }
  }
};

template <typename Work>
__attribute__((target("avx512f"), flatten)) void WithAvx512(const Work& work, int area, int begin, int end) {
  Multiplier<16, 4>::Run(work, area, begin, end);
}

template <typename Work>
__attribute__((target("fma"), flatten)) void WithFma(const Work& work, int area, int begin, int end) {
  Multiplier<8, 2>::Run(work, area, begin, end);
}

// The columns, in even tasks that begin on a line.
class Tasks {
 public:
  explicit Tasks(const dense::Shape& shape)
      : area_(shape.area()), columns_(shape.in.images * area_), lines_(RoundedUpShare(columns_, kLine)),
        count_(std::min(lines_, RoundedUpShare(lines_, kColumns / kLine * CpuThreads()) * CpuThreads())) {}

  int count() const { return count_; }
  int First(int task) const { return std::min<long long>(columns_, 1LL * lines_ * task / count_ * kLine); }

  template <typename Work>
  void Run(const Work& work, int task) const {
    (__builtin_cpu_supports("avx512f") ? WithAvx512<Work> : WithFma<Work>)(work, area_, First(task), First(task + 1));
  }

 private:
  const int area_, columns_, lines_, count_;
};

// Each thread needs a panel's worth of columns, and has its own sums of the weights' gradient.
bool Suits(const dense::Shape& s) {
  return s.is_pointwise() && __builtin_cpu_supports("fma") && std::min(s.rows(), s.outputs) >= kRows &&
         s.in.images * s.area() >= kWidest * CpuThreads() && 1LL * CpuThreads() * (s.rows() + kWidest) * s.outputs <= 1 << 28;
}

}  // namespace

bool RunsPointwise(const dense::Forward<float>& t) {
  if (!Suits(t.shape)) return false;
  const Tasks tasks(t.shape);
  const Product product{t.shape.rows(), t.shape.outputs, t.weights, t.bias, t.input, t.output};
  ForEachWithSerialBlas(tasks.count(), [&](int task) { tasks.Run(product, task); });
  return true;
}

bool RunsPointwise(const dense::Backward<float>& t) {
  if (!Suits(t.shape)) return false;
  const Tasks tasks(t.shape);
  const int inputs = t.shape.rows(), outputs = t.shape.outputs, workers = std::min(CpuThreads(), tasks.count());
  const WeightSums layout{inputs, outputs, t.input, t.doutput, nullptr};
  const int size = outputs * layout.pitch();
  float *turned = Buffer(kWeights, inputs * outputs), *sums = Buffer(kSums, workers * size);
  const auto each_band = [&](int count, const std::function<void(int, int)>& body) {
    ForEachWithSerialBlas(workers, [&](int band) { body(count * band / workers, count * (band + 1) / workers); });
  };
  each_band(t.dinput ? inputs : 0, [&](int begin, int end) {
    for (int c = begin; c < end; c += kLine) Transpose(t.weights + c, inputs, outputs, std::min(kLine, end - c), turned + c * outputs, outputs);
  });
  ForEachWithSerialBlas(workers, [&](int worker) {
    WeightSums own = layout;
    own.sums = sums + worker * size;
    if (t.dweights) std::fill_n(own.sums, size, 0.f);
    for (int task = tasks.count() * worker / workers; task < tasks.count() * (worker + 1) / workers; ++task) {
      if (t.dinput) tasks.Run(Product{outputs, inputs, turned, nullptr, t.doutput, t.dinput}, task);
      if (t.dweights) tasks.Run(own, task);
    }
  });
  each_band(outputs, [&](int begin, int end) {
    for (int c = begin; c < end; ++c) {
      for (int worker = 0; t.dweights && worker < workers; ++worker) {
        float *to = t.dweights + c * inputs, *from = sums + worker * size + c * layout.pitch();
        std::transform(from, from + inputs, to, to, std::plus<float>());
      }
      for (int image = 0; t.dbias && image < t.shape.in.images; ++image) {
        const float* plane = t.doutput + (image * outputs + c) * t.shape.area();
        float sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < t.shape.area(); ++i) sum += plane[i];
        t.dbias[c] += sum;
      }
    }
  });
  return true;
}

}  // namespace gpuforge

#endif
