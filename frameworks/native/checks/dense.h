// The unfolding and folding on either side of a convolution's matrix products, which are cuBLAS's.
#ifndef GPUFORGE_CHECKS_DENSE_H_
#define GPUFORGE_CHECKS_DENSE_H_

#include "../dense.h"
#include "harness.h"

namespace gpuforge {
namespace checks {

struct Columns {
  depthwise::Shape s;
  Values x;
  Buffer<float> input, columns, folded;

  Columns(Place p, const depthwise::Shape& shape)
      : s(shape), x(Random(s.images * s.channels * s.input_plane())), input(p, x), columns(p, size()), folded(p, x) {}

  int size() const { return s.channels * s.taps() * s.images * s.output_plane(); }
  void Run(Place place) { RunBodies(place, *this); }

  template <typename Launcher>
  void With(const Launcher& launch) {
    launch(s.channels * s.images * s.output_plane(), dense::Unfold<float>{s, input, columns});
    launch(x.size(), dense::Fold<float>{s, columns, folded});
  }

  double Bytes() const { return sizeof(float) * 2.0 * (x.size() + size()); }

  double Error() {
    Values unfolded(size()), sums(x.size());
    for (int i = 0; i < size(); ++i) {
      const int at = i % s.output_plane(), image = i / s.output_plane() % s.images, k = i / s.output_plane() / s.images;
      const int row = at / s.x.output() * s.y.stride - s.y.pad + k % s.taps() / s.x.kernel * s.y.dilation;
      const int column = at % s.x.output() * s.x.stride - s.x.pad + k % s.x.kernel * s.x.dilation;
      if (row < 0 || row >= s.y.input || column < 0 || column >= s.x.input) continue;
      const int source = ((image * s.channels + k / s.taps()) * s.y.input + row) * s.x.input + column;
      sums[source] += unfolded[i] = x[source];
    }
    return columns.ErrorFrom(unfolded) + folded.ErrorFrom(sums);
  }
};

}  // namespace checks
}  // namespace gpuforge

#endif
