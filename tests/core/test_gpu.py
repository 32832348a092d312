import pytest

from simcluster.core.resources import gpu_type


@pytest.mark.parametrize(
    ("name", "tflops", "mem_gb"),
    [
        ("a100", 312, 80),
        ("A100-SXM4-80GB", 312, 80),
        ("NVIDIA A100-PCIE-40GB", 312, 40),
        ("V100M32", 125, 32),
        ("V100M16", 125, 16),
        ("Tesla V100-PCIE-16GB", 112, 16),
        ("NVIDIA H100 80GB HBM3", 989, 80),
        ("h100_pcie", 756, 80),
        ("RTX A1000", None, None),
        ("a100_3g.20gb", None, None),
        ("H100 NVL", None, None),
        ("V100S", None, None),
    ],
)
def test_only_a_name_that_is_wholly_understood_gets_figures(name, tflops, mem_gb):
    gpu = gpu_type(name)
    assert (gpu.name, gpu.tflops, gpu.mem_gb, gpu.speed) == (name, tflops, mem_gb, 1)
