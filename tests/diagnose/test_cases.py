"""One cause has several cases, and the fix must be for the user's own."""

import io

import pytest

from gpuforge.diagnose import catalogue, reader

CAFFE = "CXX src/caffe/net.cpp\n"
TF = "    import tensorflow as tf\n"
NO_KERNEL = "no kernel image is available for execution on the device"
CASES = {
    "arch-unsupported-by-nvcc/tensorflow": TF
    + "nvcc fatal : Unsupported gpu architecture 'compute_20'",
    "caffe-cpu-only/headers": "main.o: undefined reference to `caffe::InputLayer<float>::Forward_gpu(std::vector'",
    "caffemodel-damaged/absent": "F0101 io.cpp:54] Check failed: fd != -1 (-1 vs. -1) File not found: a/vgg.caffemodel",
    "cmake-too-old/cublas-device": "CUDA_cublas_device_LIBRARY (ADVANCED)",
    "conda-shadows-system/named": "ld: /home/a/anaconda3/lib\n/usr/lib/libgdal.so.1: undefined reference to `sqlite3_open@SQL_3'",
    "cpu-lacks-avx/tensorflow": TF + "Illegal instruction (core dumped)",
    "cuda-library-missing/caffe": CAFFE
    + "error while loading shared libraries: libcudart.so.8.0: cannot open shared object file",
    "cuda-library-missing/mixed": "a.so: undefined symbol: __cudaPushCallConfiguration",
    "cuda-library-missing/tensorflow": TF
    + "ImportError: libcublas.so.9.0: cannot open shared object file",
    "cuda-too-old-for-gpu/tensorflow": TF
    + "failed to run cuBLAS routine: CUBLAS_STATUS_EXECUTION_FAILED",
    "cudnn-init-failed/caffe": "F0101 cudnn_conv_layer.cpp:53] Check failed: status == CUDNN_STATUS_SUCCESS (4 vs. 0)  CUDNN_STATUS_INTERNAL_ERROR",
    "cudnn-init-failed/call": "F0101 cudnn.hpp:122] Check failed: status == CUDNN_STATUS_SUCCESS (3 vs. 0)  CUDNN_STATUS_BAD_PARAM",
    "cudnn-init-failed/cublas": "InternalError: Blas GEMM launch failed : a.shape=(8, 4), b.shape=(4, 2)",
    "cudnn-version-mismatch/caffe": CAFFE
    + "Loaded runtime CuDNN library: 5103 (compatibility version 5100) but source",
    "cxx-abi-mismatch/caffe": CAFFE
    + "undefined reference to `std::__cxx11::basic_string<char>::size()'",
    "cxx-abi-mismatch/conda": "ImportError: /home/a/anaconda2/lib/libstdc++.so.6: version `GLIBCXX_3.4.21' not found",
    "cxx-abi-mismatch/libstdc++": "ImportError: /lib64/libstdc++.so.6: version `CXXABI_1.3.8' not found",
    "cxx-abi-mismatch/tensorflow": "NotFoundError: a.so: undefined symbol: _ZN10tensorflow12OpDefBuilder4AttrESs",
    "cxx-standard-too-old/tensorflow": TF
    + 'a.h:79:2: error: #error "C++ versions less than C++14 are not supported."',
    "data-source-missing/caffe": "F0101 db_lmdb.hpp:15] Check failed: mdb_status == 0 (2 vs. 0) No such file or directory",
    "data-source-missing/tensorflow": "NotFoundError: data/train.record; No such file or directory",
    "database-unwritable/full": "lmdb.MapFullError: mdb_put: MDB_MAP_FULL: Environment mapsize limit reached",
    "database-unwritable/locked": "Failed to open leveldb train\nIO error: lock train/LOCK: already held by process",
    "disk-full/checkpoint": "ResourceExhaustedError: /runs/model.ckpt-90.data.tempstate1; Disk full",
    "driver-not-loaded/absent": "E cuda_driver.cc:313] failed call to cuInit: UNKNOWN ERROR (303)",
    "driver-not-loaded/container": 'docker: Error response from daemon: could not select device driver "" with capabilities: [[gpu]].',
    "driver-not-loaded/dropped": "NVRM: The 535.54 NVIDIA driver will ignore this GPU.",
    "driver-not-loaded/fabric": "cudaGetDeviceCount returned 802: system not yet initialized",
    "driver-not-loaded/hidden": "E cuda_driver.cc:406] failed call to cuInit: CUDA_ERROR_NO_DEVICE",
    "driver-not-loaded/library": "ImportError: libcuda.so.1: cannot open shared object file: No such file or directory",
    "driver-not-loaded/module": "failed call to cuInit: CUDA_ERROR_NO_DEVICE\nkernel driver does not appear to be running on this host",
    "driver-not-loaded/new-kernel": "modprobe: FATAL: Module nvidia not found in directory /lib/modules/5.4.0-90",
    "driver-not-loaded/nouveau": "NVRM: The NVIDIA probe routine was not called for 2 device(s).",
    "driver-not-loaded/permissions": "Failed to initialize NVML: Insufficient Permissions",
    "driver-not-loaded/secure-boot": "modprobe: ERROR: could not insert 'nvidia': Key was rejected by service",
    "driver-not-loaded/secure-boot-on": "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.\nSecureBoot enabled",
    "driver-not-loaded/uvm": "Check failed: error == cudaSuccess (30 vs. 0)  unknown error",
    "driver-too-old/tensorflow": TF
    + "Status: CUDA driver version is insufficient for CUDA runtime version",
    "extension-unusable/other-python": "ImportError: lib/boxes.so: undefined symbol: _Py_ZeroStruct",
    "gcc-too-new/tensorflow": TF
    + "host_config.h:115:2: error: #error -- unsupported GNU version! gcc 4.9 and up are not supported!",
    "glibc-too-old/tensorflow": TF
    + "ImportError: /lib64/libm.so.6: version `GLIBC_2.23' not found",
    "gpu-index-invalid/tensorflow": "assigned to /device:GPU:2 but available devices are [ /device:CPU:0, /device:GPU:0 ]",
    "gpu-kernel-fault/launch": "Check failed: error == cudaSuccess (9 vs. 0)  invalid configuration argument",
    "gpu-kernel-fault/watchdog": "Check failed: error == cudaSuccess (6 vs. 0)  the launch timed out and was terminated",
    "keras-mismatch/3": "AttributeError: `conv2d` is not available with Keras 3.",
    "keras-mismatch/h5py": "    import tensorflow as tf\nAttributeError: 'str' object has no attribute 'decode'",
    "keras-mismatch/python": "ValueError: bad marshal data (unknown type code)",
    "label-loss-mismatch/caffe": "Check failed: label_value < num_labels (7 vs. 5)",
    "libcaffe-not-on-path/linker": "/usr/bin/ld: cannot find -lcaffe",
    "libraries-missing/glog": "ERROR: flag 'logtostderr' was defined more than once",
    "libraries-missing/left-out": "F0101 io.cpp:9] This tool requires OpenCV; compile with USE_OPENCV.",
    "nccl-runtime/infiniband": "misc/ibvwrap.cc:276 NCCL WARN Call to ibv_reg_mr failed",
    "nccl-runtime/iommu": "AMD-Vi: Event logged [IO_PAGE_FAULT domain=0x000f address=0xd0139068]",
    "nccl-runtime/shared-memory": "NCCL WARN Error while creating shared memory segment nccl-shm-recv-1 (size 9637888)",
    "net-shapes-disagree/data": "Check failed: datum_height >= crop_size (200 vs. 227)",
    "no-kernel-for-gpu/caffe": CAFFE + NO_KERNEL,
    "no-kernel-for-gpu/tensorflow": TF + NO_KERNEL,
    "no-kernel-for-gpu/too-old": "Ignoring visible gpu device with Cuda compute capability 3.0. The minimum required Cuda capability is 3.5.",
    "numpy-abi-mismatch/older": "RuntimeError: module compiled against API version 0xe but this version of numpy is 0xd",
    "numpy-abi-mismatch/tensorflow": "NotImplementedError: Cannot convert a symbolic Tensor (lstm/strided_slice:0) to a numpy array.",
    "numpy-alias-removed/2": "AttributeError: `np.float_` was removed in the NumPy 2.0 release.",
    "numpy-alias-removed/float-index": "TypeError: 'numpy.float64' object cannot be interpreted as an index",
    "numpy-alias-removed/pickle": "ValueError: Object arrays cannot be loaded when allow_pickle=False",
    "numpy-alias-removed/ragged": "ValueError: The requested array has an inhomogeneous shape after 1 dimensions.",
    "nvcc-not-found/caffe": CAFFE + "make: /usr/local/cuda/bin/nvcc: Command not found",
    "nvcc-not-found/tensorflow": TF
    + "compile.sh: line 2: /usr/local/cuda-8.0/bin/nvcc: No such file or directory",
    "package-too-new/pillow": "AttributeError: module 'PIL.Image' has no attribute 'ANTIALIAS'",
    "package-too-new/scipy": "ImportError: cannot import name 'imread' from 'scipy.misc'",
    "package-too-new/yaml": "TypeError: load() missing 1 required positional argument: 'Loader'",
    "protobuf-mismatch/python-too-new": "TypeError: Descriptors cannot not be created directly.",
    "protobuf-mismatch/python-too-old": "ImportError: No module named google.protobuf.internal",
    "protobuf-mismatch/tensorflow": TF
    + "a.pb.h:17:2: error: #error This file was generated by an older version of protoc which is",
    "ptxas-unusable/driver": "W redzone_allocator.cc:314] Relying on driver to perform ptx compilation.",
    "ptxas-unusable/old": "ptxas /tmp/a, line 5; fatal : Unsupported .version 7.1; current version is '6.4'",
    "pycaffe-missing/path": "ModuleNotFoundError: No module named 'caffe'",
    "python-headers-missing/library": "/usr/bin/ld: cannot find -lpython3.5m",
    "python-headers-missing/tensorflow": TF
    + "a.cc:1:10: fatal error: Python.h: No such file or directory",
    "python-module-missing/tensorflow": "ModuleNotFoundError: No module named 'tensorflow'",
    "snapshot-write-failed/caffe": "F0101 solver.cpp:442] Cannot write to snapshot prefix 'snap/a'.",
    "snapshot-write-failed/tensorflow": "ValueError: Parent directory of runs/model.ckpt doesn't exist, can't save.",
    "symbol-missing/strings": "ImportError: a.so: undefined symbol: _ZN3lib4NameB5cxx11Ev",
    "tf-op-build/absent": "NotFoundError: ops/sampling_so.so: cannot open shared object file: No such file or directory",
    "tf-op-build/not-loaded": "NotFoundError: Op type not registered 'RoiPool' in binary running on gpu1.",
    "tf-wheel-unavailable/1": "ERROR: No matching distribution found for tensorflow-gpu==1.15",
    "tf-wheel-unavailable/gpu": 'The "tensorflow-gpu" package has been removed!',
    "tf1-api-removed/0": TF + "AttributeError: 'module' object has no attribute 'pack'",
    "weights-shape-mismatch/caffe": "F0101 net.cpp:757] Cannot copy param 0 weights from layer 'fc8'; shape mismatch.",
    "weights-shape-mismatch/names": "NotFoundError: Key conv1/beta not found in checkpoint",
    "weights-shape-mismatch/tensorflow": "InvalidArgumentError: Assign requires shapes of both tensors to match.",
    "weights-unreadable/absent": "NotFoundError: Failed to find any matching files for runs/model.ckpt",
    "weights-unreadable/tensorflow": "DataLossError: Unable to open table file a.ckpt.index: not an sstable (bad magic number)",
}
UNKNOWN_FAILURES = [
    "Segmentation fault (core dumped)",
    "train.sh: line 3:  4242 Killed    python train.py",
    "F0312 10:11:12.131415  99 blob.cpp:34] Check failed: shape[i] >= 0 (-3 vs. 0)",
    "*** Aborted at 1500000000 (unix time) ***",
    "ERROR: Could not build wheels for pycocotools",
    "KeyError: 'label'",
    "Could NOT find Eigen (missing: EIGEN_DIR)",
    "W tensorflow/core/framework/op_kernel.cc:1401] Invalid argument: indices[3] = 9 is not in [0, 9)",
    "E: Unable to locate package libfoo-dev",
]
HARMLESS = [
    "I0101 10:00:00.0 1 solver.cpp:218] Test net output #0: error = 0.12",
    "100 tests passed, 0 failed",
    "-- Performing Test HAVE_FOO - Failed",
    "UserWarning: failed to load a font",
    "make: [clean] Error 1 (ignored)",
    "error rate 3.2%",
    "-- Could NOT find Doxygen (missing: DOXYGEN_EXECUTABLE)",
    "W tensorflow/core/framework/op_kernel.cc:1192] Out of range: End of sequence",
    "iteration 20, loss: inference only",
]


def findings(log):
    return reader.read(io.BytesIO(log.encode()))


@pytest.mark.parametrize("key", CASES)
def test_the_users_own_case_is_given_and_no_other_cause(key):
    assert list(reader.diagnose(io.BytesIO(CASES[key].encode()))) == [key]


def test_every_case_has_an_example_here():
    assert set(CASES) == set(catalogue.entries()) - set(catalogue.causes())


def test_no_case_waits_for_something_that_no_log_can_show():
    known = {"", *catalogue.entries(), *catalogue.clues()}
    for key, entry in catalogue.entries().items():
        assert {entry.when, *entry.unless} <= known, key


def test_a_tensorflow_user_is_not_sent_to_build_caffe(project, tmp_path):
    (tmp_path / "log").write_text("\n".join(CASES[key] for key in CASES if "/tensorflow" in key))
    output = project.run("explain", f"log={tmp_path}/log")
    assert "scons tf-ops ops=FOLDER" in output
    assert "caffe" not in output.lower()


@pytest.mark.parametrize("line", UNKNOWN_FAILURES)
def test_a_failure_of_unknown_cause_is_quoted_and_called_unknown(line):
    (found,) = findings("\n".join([*HARMLESS, line, "make: *** [all] Error 2"]))
    assert (found.id, found.evidence) == (
        "unknown",
        (f"line {len(HARMLESS) + 1}: {' '.join(line.split())}",),
    )


@pytest.mark.parametrize("line", HARMLESS)
def test_a_harmless_line_is_no_failure(line):
    assert findings(line) == []


def test_a_broad_cause_is_given_only_where_nothing_more_exact_is_known():
    broad = "a.o: undefined reference to `helper()'\nImportError: No module named easydict\n"
    assert [found.id for found in findings(broad)] == ["symbol-missing"]
    assert [found.id for found in findings(broad + NO_KERNEL)] == ["no-kernel-for-gpu"]


def test_a_missing_gpu_that_tensorflow_went_on_without_does_not_hide_what_stopped_it():
    log = (
        "2020-01-01 10:00:00.1: E tensorflow/cuda_driver.cc:313] failed call to cuInit: UNKNOWN ERROR (303)\n"
        "ImportError: No module named easydict"
    )
    assert [found.id for found in findings(log)] == ["python-module-missing", "driver-not-loaded"]


@pytest.mark.parametrize("prefix", ["[ 17.046099] NVRM: ", "        NVRM: ", "[1,0]<stderr>:"])
def test_a_message_is_read_across_the_prefix_of_each_of_its_lines(prefix):
    log = f"{prefix}the GPU is not supported by open\n{prefix}nvidia.ko"
    assert [found.id for found in findings(log)] == ["driver-not-loaded"]
