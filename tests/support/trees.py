"""Folders that only look like a Caffe or a project, for tests that compile nothing."""

from tests.support.machines import touch

PROTO = """syntax = "proto2";
package caffe;
message LayerParameter {
  optional string name = 1;  // A } in a comment.
  optional ScaleParameter scale_param = 142;
}
message BatchNormParameter {}
message ScaleParameter { optional string how = 1 [default = "a;b}"]; }
"""
MAKEFILE = """include Makefile.config
LIBRARIES += glog m
USE_OPENCV ?= 1
ifeq ($(USE_OPENCV), 1)
  LIBRARIES += opencv_core
endif
"""
CAFFE = {"Makefile": MAKEFILE, "src/caffe/proto/caffe.proto": PROTO}


def write(root, contents):
    for name, text in contents.items():
        touch(root / name, text)
    return root


def caffe(root, more=()):
    return write(root, CAFFE | dict(more))
