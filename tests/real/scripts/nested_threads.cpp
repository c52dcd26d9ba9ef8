// As when training ends: a GPU's thread is interrupted, and then stops its data layer's thread.
#include <unistd.h>

#include <atomic>
#include <cstdio>

#include "caffe/internal_thread.hpp"

std::atomic<bool> started(false), has_ended(false);

struct Prefetcher : caffe::InternalThread {
  void InternalThreadEntry() {
    started = true;
    usleep(500000);  // It is reading a batch.
    has_ended = true;
  }
};

struct Worker : caffe::InternalThread {
  Prefetcher prefetcher;
  void InternalThreadEntry() {
    prefetcher.StartInternalThread();
    while (!must_stop()) usleep(1000);
    prefetcher.StopInternalThread();
    std::puts(has_ended ? "waited" : "left it running");
  }
};

int main() {
  Worker worker;
  worker.StartInternalThread();
  while (!started) usleep(1000);
  worker.StopInternalThread();
}
