"""What would waste a render is said before it is sampled, with our sampler and with ComfyUI's."""

import pytest
import torch
from clips import describe
from comfy_server import api_workflow, node_id
from sparse_cases import relative

OURS = "anygamerenderer_lora.safetensors"
OTHER = "another_style.safetensors"
SAMPLERS = {"render_bf16": "AGRSampler", "stock_sampler": "AGRAttention"}
each_sampler = pytest.mark.parametrize("workflow", SAMPLERS)


@pytest.fixture(scope="module", autouse=True)
def another_lora(comfy):
    def inside(host, name):
        host.scaled_lora(0.1, name)

    comfy.call(inside, OTHER)


def lora(name, kind="LoraLoaderModelOnly", strength=1):
    return kind, {
        "lora_name": name,
        "strength" if kind == "AGRApplyLoRA" else "strength_model": strength,
    }


def graph_of(workflow, before=(), after=(), **overrides):
    """With the nodes `before` in place of Apply LoRA, and those `after` behind Attention (AGR)."""
    graph = api_workflow(workflow, AGRLoadBlockout={"size": "64x32", "duration": 0.2}, **overrides)
    graph = {
        key: node
        for key, node in graph.items()
        if node["class_type"] not in ("AGRApplyLoRA", "AGRCompare")
    }
    for node in graph.values():
        if "steps" in node["inputs"]:
            node["inputs"].update(steps=1, caption="x")
    user = graph[node_id(graph, SAMPLERS[workflow])]["inputs"]
    user.update({"resume": False} if "resume" in user else {})

    def chain(name, first, nodes):
        link = [node_id(graph, first), 0]
        for index, (kind, inputs) in enumerate(nodes):
            graph[f"{name}{index}"] = {"class_type": kind, "inputs": {"model": link, **inputs}}
            link = [f"{name}{index}", 0]
        return link

    user["model"] = chain("before", "UNETLoader", before)
    if after:
        graph[node_id(graph, "BasicGuider")]["inputs"]["model"] = chain(
            "after", "AGRAttention", after
        )
    return graph


def warnings(comfy, workflow, *nodes, **options):
    graph = graph_of(workflow, nodes, **options)
    said = comfy.run(graph).messages(node_id(graph, SAMPLERS[workflow]))
    return "\n".join(
        line for line in said.splitlines() if line.startswith("Warning") and "caption:" not in line
    )


@each_sampler
def test_a_missing_or_doubled_lora_and_an_fl2va_checkpoint_are_named_on_the_node(comfy, workflow):
    float_weights = {"unet_name": "minimax_h3_ref2va_bf16.safetensors"}
    assert "LoRA is missing" in warnings(comfy, workflow, lora(OTHER))
    assert "applied twice, to a strength of 2" in warnings(
        comfy, workflow, lora(OURS, "AGRApplyLoRA"), lora(OURS)
    )
    assert warnings(comfy, workflow, lora(OURS), lora(OTHER), UNETLoader=float_weights) == ""
    fl2va = {"unet_name": "minimax_h3_fl2va_bf16.safetensors"}
    assert "FL2VA checkpoint" in warnings(comfy, workflow, lora(OURS), UNETLoader=fl2va)


def test_our_lora_is_known_by_its_contents_through_every_loader(comfy):
    def inside(host, ours, other):
        from unittest.mock import patch

        import comfy.hooks
        import comfy.sd
        import folder_paths
        from safetensors.torch import load_file, save_file

        tensors = load_file(host.path("loras", ours))
        apply_lora = host.module("nodes.lora").apply_lora
        save_file(
            {key: it.bfloat16() for key, it in tensors.items()},
            renamed := host.path("loras", "x.safetensors"),
        )
        base = host.model(lora=False)
        int8 = host.model("int8", lora=False)
        models = {
            "none": base,
            "renamed and rounded": host.with_stock_lora(base, renamed.name),
            "another through our node": apply_lora(int8, host.path("loras", other), 1.0),
            "at strength 0": apply_lora(base, renamed, 0.0),
            "two branches": apply_lora(apply_lora(int8, renamed, 0.5), renamed, 0.5),
            "bypass": comfy.sd.load_bypass_lora_for_models(base, None, tensors, 1, 0)[0],
            "bypass on int8": comfy.sd.load_bypass_lora_for_models(int8, None, tensors, 1, 0)[0],
            "hook": base.clone(),
        }
        target = comfy.hooks.create_target_dict(comfy.hooks.EnumWeightTarget.Model)
        models["hook"].register_all_hook_patches(
            comfy.hooks.create_hook_lora(tensors, 1, 0), target, {}, comfy.hooks.HookGroup()
        )
        check = host.module("nodes.engine.preflight").model_warnings
        said = {name: " ".join(check(model)) for name, model in models.items()}
        with patch.object(host.module("nodes.engine.applied_loras"), "PUBLISHED_RANK", 4):
            aside = host.path("loras", ours).rename(host.path("scratch", ours))
            try:
                folder_paths.filename_list_cache.clear()
                said["with no file of our name"] = " ".join(check(models["renamed and rounded"]))
            finally:
                aside.rename(host.path("loras", ours))
                renamed.unlink()
                folder_paths.filename_list_cache.clear()
        return said

    said = comfy.call(inside, OURS, OTHER)
    for name, words in {
        "none": "no LoRA applied",
        "another through our node": "LoRA is missing",
        "at strength 0": "strength of 0",
        "two branches": "applied twice",
        "bypass on int8": "every fc2",
    }.items():
        assert words in said.pop(name), name
    assert said == dict.fromkeys(
        ["renamed and rounded", "bypass", "hook", "with no file of our name"], ""
    )


def test_what_comes_after_the_attention_node_counts_and_is_said_before_the_first_step(comfy):
    def shown_before_sampling(graph):
        shown = []
        sampler = node_id(graph, "SamplerCustomAdvanced")
        comfy.run(
            graph,
            lambda run: shown or run.progress[-1][0] != sampler or shown.append(list(run.texts)),
        )
        return "\n".join(shown[0])

    assert "Warning: The AnyGame" not in shown_before_sampling(
        graph_of("stock_sampler", after=[lora(OURS)])
    )
    assert "LoRA is missing" in shown_before_sampling(
        graph_of("stock_sampler", after=[lora(OTHER)])
    )
    shift = "MiniMaxH3SigmaShift", {"shift_video": 5, "shift_audio": 3}
    assert "shifts are 5.0 and 3.0" in shown_before_sampling(
        graph_of("stock_sampler", [lora(OURS)], [shift])
    )

    graph = graph_of("stock_sampler", [lora(OURS)])
    scheduler = {"model": ["before0", 0], "scheduler": "beta", "steps": 3, "denoise": 1}
    graph["sigmas"] = {"class_type": "BasicScheduler", "inputs": scheduler}
    graph[node_id(graph, "SamplerCustomAdvanced")]["inputs"]["sigmas"] = ["sigmas", 0]
    assert "sigmas are not the schedule" in shown_before_sampling(graph)


def refusal(comfy, graph):
    run = comfy.run(graph, check=False)
    samplers = [
        key
        for key, node in graph.items()
        if node["class_type"] in ("AGRSampler", "SamplerCustomAdvanced")
    ]
    assert run.error["exception_type"].endswith("InputError") and not [
        it for it in run.progress if it[0] in samplers
    ]
    return run.error["exception_message"]


@pytest.mark.parametrize(
    ("workflow", "place"),
    [("render_bf16", "before"), ("stock_sampler", "before"), ("stock_sampler", "after")],
)
def test_another_models_schedule_is_refused_by_name(comfy, workflow, place):
    graph = graph_of(workflow, **{place: [("ModelSamplingSD3", {"shift": 12})]})
    assert "such as ModelSamplingSD3, has replaced its schedule" in refusal(comfy, graph)


@each_sampler
def test_wrong_and_swapped_vaes_are_refused_before_sampling(comfy, workflow):
    graph = graph_of(workflow)
    video, audio = (
        graph[key]["inputs"] for key, node in graph.items() if node["class_type"] == "VAELoader"
    )
    video["vae_name"], audio["vae_name"] = audio["vae_name"], video["vae_name"]
    assert "are swapped" in refusal(comfy, graph)
    video["vae_name"] = audio["vae_name"]
    assert "audio_vae: is not MiniMax-H3's audio VAE, but its video VAE" in refusal(comfy, graph)


def test_the_int8_video_vae_encodes_and_decodes_through_our_codec(comfy):
    def inside(host, name):
        import nodes

        host.write_int8_video_vae(name)
        (whole, audio) = host.vaes()
        (int8,) = nodes.VAELoader().load_vae(name)
        codec = host.module("nodes.engine.codec")
        recipe = host.module("anygamerenderer.render.recipe")
        frames = torch.randint(
            256, (22, 32, 64, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8
        )
        results = []
        for vae in (whole, int8):
            latent = recipe.reference_latent(
                codec.ComfyEncoder(host.clip(), vae).encode_video(frames, host.phase())
            )
            results.append(
                (latent, codec.ComfyDecoder(vae, audio).decode_video(latent, host.phase()))
            )
        return results, int8.first_stage_model.decoder.transformer_blocks[0].ff.w1.quant_format

    name = "minimax_h3_video_vae_int8_convrot.safetensors"
    try:
        ((latent, frames), (int8_latent, int8_frames)), stored_as = comfy.call(inside, name)
        graph = graph_of("render_bf16", [lora(OURS)])
        graph[graph[node_id(graph, "AGRSampler")]["inputs"]["video_vae"][0]]["inputs"][
            "vae_name"
        ] = name
        assert describe(comfy.saved(comfy.run(graph)))["frames"] == 5
    finally:
        (comfy.models / "vae" / name).unlink()
    assert stored_as == "int8_tensorwise" and relative(int8_latent, latent) < 2e-3
    assert 0 < relative(int8_frames, frames) < 0.02
