import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuforge.host import gpus, topology
from tests.support import machines
from tests.support.machines import machine, says, script, touch

MIXED = [("Tesla K80", "3.7"), ("GeForce GTX 1080 Ti", "6.1"), ("NVIDIA RTX A4000", "8.6")]


@pytest.fixture
def smi(tmp_path):
    return tmp_path / "usr/bin/nvidia-smi"


@pytest.mark.parametrize("driver", ["470.82.01", "535.54.03"])
def test_capabilities_are_found_with_or_without_the_compute_cap_field(tmp_path, smi, driver):
    machines.nvidia_smi(smi, MIXED, driver)
    survey = gpus.probe(machine(tmp_path))
    assert (survey.driver, [gpu.arch for gpu in survey.gpus]) == (driver, [37, 61, 86])
    assert not survey.findings


def test_unavailable_fields_do_not_hide_a_gpu():
    (gpu,) = gpus.parse(
        "0, Graphics Device, [N/A], 0x102D10DE, [Not Supported], 410.48, [N/A]\r\n"
    ).gpus
    assert (gpu.arch, gpu.uuid, gpu.megabytes) == (37, "", None)


@pytest.mark.parametrize(
    ("answer", "id"),
    [
        (says("Failed to initialize NVML: Driver/library version mismatch", 18), "driver-mismatch"),
        (
            says("Unable to determine the device handle for GPU0000:05:00.0: Unknown Error", 255),
            "gpu-lost",
        ),
        (
            says(
                "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", 9
            ),
            "driver-not-loaded",
        ),
        (says("Failed to initialize NVML: Unknown Error", 255), "driver-broken"),
        (says(""), "driver-broken"),
        ("exec /bin/sleep 60", "driver-hung"),
    ],
)
def test_a_broken_driver_is_an_error(tmp_path, smi, answer, id):
    script(smi, answer)
    (finding,) = gpus.probe(machine(tmp_path, patience=0.1)).findings
    assert (finding.id, finding.severity) == (id, "error")


def test_a_card_without_a_driver_is_an_error_and_no_card_is_not(tmp_path):
    assert not gpus.probe(machine(tmp_path)).findings
    touch(tmp_path / "sys/bus/pci/devices/0000:05:00.0/vendor", "0x10de\n")
    touch(tmp_path / "sys/bus/pci/devices/0000:05:00.0/class", "0x030200\n")
    assert [finding.id for finding in gpus.probe(machine(tmp_path)).findings] == ["driver-missing"]


def test_wsl_keeps_nvidia_smi_off_the_path(tmp_path):
    machines.nvidia_smi(tmp_path / "usr/lib/wsl/lib/nvidia-smi", MIXED[2:], "551.23")
    assert gpus.probe(machine(tmp_path)).driver == "551.23"


@pytest.mark.parametrize(
    ("setting", "indices", "ids"),
    [
        ("", [], ["gpus-hidden"]),
        ("2,0", [2, 0], ["gpus-hidden", "gpu-order"]),
        ("1,-1,2", [1], ["gpus-hidden", "gpu-order"]),
        ("GPU-0002,GPU-0001", [2, 1], ["gpus-hidden"]),
    ],
)
def test_cuda_visible_devices_is_applied_as_cuda_does(tmp_path, smi, setting, indices, ids):
    machines.nvidia_smi(smi, MIXED, "535.54.03")
    survey = gpus.probe(machine(tmp_path, CUDA_VISIBLE_DEVICES=setting))
    assert ([gpu.index for gpu in survey.gpus], [f.id for f in survey.findings]) == (indices, ids)


def test_links_are_put_in_words(tmp_path, smi):
    peers = " \tGPU0\tGPU1\tGPU2\n GPU0\tX\tOK\tCNS\n GPU1\tOK\tX\tNS\n GPU2\tCNS\tNS\tX\n"
    machines.nvidia_smi(smi, MIXED, "535.54.03", machines.TOPOLOGY, peers)
    links = gpus.probe(machine(tmp_path)).links
    assert [link.peer_access for link in links] == [True, False, False]
    assert topology.in_words(links) == [
        "0-1 over NVLink x2",
        "0-2 over the link between CPU sockets",
        "1-2 over the CPU's PCIe host bridge",
    ]


@given(
    st.lists(
        st.lists(
            st.text(max_size=6) | st.sampled_from(["0", "8.6", "[N/A]", "GPU1", "X"]), max_size=8
        )
    )
)
def test_noise_around_a_row_never_loses_it(noise):
    lines = [", ".join(cells) for cells in noise]
    row = "77, Tesla K80, GPU-1, 0x102D10DE, 11441, 470.82.01"
    assert 37 in [gpu.arch for gpu in gpus.parse("\n".join([*lines, row])).gpus if gpu.index == 77]
    assert all(
        first < second for first, second in topology.matrix("\n".join(lines).replace(",", "\t"))
    )


@pytest.mark.parametrize(
    ("name", "device", "arch"),
    [
        ("GeForce GTX 780M", "119F", 30),
        ("GeForce GTX 780", "1004", 35),
        ("GRID K520", "118A", 30),
        ("Graphics Device", "11FA", 30),  # Quadro K4000
        ("Graphics Device", "13F2", 52),  # Tesla M60
        ("Graphics Device", "1C8D", 61),  # GTX 1050 Mobile
        ("Graphics Device", "1DB6", 70),  # Tesla V100 32 GB
    ],
)
def test_an_old_driver_leaves_only_the_pci_id_to_go_by(name, device, arch):
    (gpu,) = gpus.parse(f"0, {name}, GPU-1, 0x{device}10DE, 4036, 367.57").gpus
    assert gpu.arch == arch


def test_a_corrupted_inforom_is_only_a_warning(tmp_path, smi):
    row = "0, Tesla P100, GPU-1, 0x15F810DE, 16280, 535.54.03, 6.0"
    script(smi, says(f"{row}\nWARNING: infoROM is corrupted at gpu 0000:04:00.0", 14))
    survey = gpus.probe(machine(tmp_path))
    assert [gpu.arch for gpu in survey.gpus] == [60]
    assert [(one.id, one.severity) for one in survey.findings] == [("gpu-inforom", "warning")]


def test_nvidia_smi_gets_longer_than_other_programs(tmp_path, smi):
    script(smi, "/bin/sleep 0.7; " + says("0, Tesla T4, GPU-1, 0x1EB810DE, 15360, 535.54.03, 7.5"))
    assert len(gpus.probe(machine(tmp_path, patience=0.5)).gpus) == 1


@pytest.mark.parametrize(
    ("sliced", "environ", "uuids", "ids"),
    [
        ((0, 1), {}, ["MIG-0a"], ["gpu-sliced"]),
        ((0,), {}, ["GPU-0001-aaaa"], ["gpu-sliced"]),
        ((0, 1), {"CUDA_VISIBLE_DEVICES": "MIG-1b"}, ["MIG-1b"], []),
        ((), {}, ["GPU-0000-aaaa", "GPU-0001-aaaa"], []),
    ],
)
def test_a_process_gets_one_mig_slice(tmp_path, smi, sliced, environ, uuids, ids):
    listing = ""
    for index in range(2):
        listing += f"GPU {index}: NVIDIA A100 (UUID: GPU-{index:04}-aaaa)\n"
        for letter in "ab" * (index in sliced):
            listing += f"  MIG 3g.40gb     Device  0: (UUID: MIG-{index}{letter})\n"
    machines.nvidia_smi(smi, [("NVIDIA A100", "8.0")] * 2, "535.54.03", listing=listing)
    survey = gpus.probe(machine(tmp_path, **environ))
    assert ([gpu.uuid for gpu in survey.gpus], [one.id for one in survey.findings]) == (uuids, ids)
