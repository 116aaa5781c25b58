"""The kernels compile for every GPU that we ship them for. That needs no GPU and no driver."""

import re
import subprocess

import pytest

from anygamerenderer.attention.sparse.triton_launch import launch_for

triton = pytest.importorskip("triton")

SHARED_KB = {80: 163, 86: 99, 89: 99, 90: 227, 120: 99}


def build(kernel, arch, types, constants, tmp_path, **options):
    """As a launch would: every pointer is aligned to 16 bytes, and the integers are not specialised."""
    signature = {
        name: "constexpr" if name in constants else types.get(name, "i32")
        for name in kernel.arg_names
    }
    aligned = {
        (i,): [["tt.divisibility", 16]]
        for i, kind in enumerate(signature.values())
        if kind[0] == "*"
    }
    source = triton.compiler.ASTSource(kernel, signature, constants, aligned)
    built = triton.compile(
        source, target=triton.backends.compiler.GPUTarget("cuda", arch, 32), options=options
    )
    (tmp_path / "kernel.cubin").write_bytes(built.asm["cubin"])
    tool = triton.knobs.nvidia.cuobjdump.path
    usage = subprocess.run(
        [tool, "-res-usage", tmp_path / "kernel.cubin"], capture_output=True, text=True
    ).stdout
    used = {name: int(size) for name, size in re.findall(r"(REG|STACK|SHARED|LOCAL):(\d+)", usage)}
    assert used["STACK"] == used["LOCAL"] == 0, "registers spill"
    assert built.metadata.shared + used["SHARED"] <= SHARED_KB[arch] * 1024
    return built.asm["ptx"]


@pytest.mark.parametrize("arch", SHARED_KB)
@pytest.mark.parametrize("int8", [False, True])
@pytest.mark.slow
def test_the_kernels_fit_in_shared_memory_without_spills(arch, int8, tmp_path):
    from anygamerenderer.attention.sparse.triton_kernels import attend, quantise_keys

    types = {
        **dict.fromkeys(["queries", "keys", "values", "result"], "*bf16"),
        **dict.fromkeys(["key_scales", "key_bias", "tail_bias", "centres", "scales"], "*fp32"),
        **{"lists": "*i32", "counts": "*i32", "scale": "fp32", "out": "*i8"},
    }
    launch = launch_for(divmod(arch, 10), int8)
    constants = {"DIM": 128, "BLOCK_K": launch.block_k}
    if int8:
        build(quantise_keys, arch, types, constants, tmp_path)
        types["keys"] = "*i8"
    constants |= {"BLOCK_Q": launch.block_q, "INT8": int8}
    ptx = build(
        attend, arch, types, constants, tmp_path, num_warps=launch.warps, num_stages=launch.stages
    )
    assert ("wgmma" if arch == 90 else "mma.sync") in ptx and "cp.async" in ptx
    assert (".s8.s8" in ptx) == int8
