"""`agr conform`: a recording of any prototype as a blockout."""

import json
from pathlib import Path
from typing import Annotated, Literal

from typer import Option

from ..conform.plan import DEFAULT_SAM2, ProxyShape, load_plan
from ..errors import InputError
from ..files import write_text
from ..jobs.job import Framing
from .console import ConsoleProgress, emit
from .flags import with_options
from .options import AsJson, Clip, Output
from .outputs import check_outputs, write_png

_PICK = "COLOR:X,Y[,W,H][@SECONDS]"


@with_options
def conform(
    clip: Clip,
    output: Output,
    options: Framing,
    plan: Annotated[
        Path | None, Option(metavar="FILE", help="Follow this plan, in place of the automatic one.")
    ] = None,
    save_plan: Annotated[
        Path | None,
        Option(metavar="OUT.json", help="Write the plan, to correct or to render with."),
    ] = None,
    draft: Annotated[
        Path | None, Option(metavar="OUT.json", help="Write a spec to fill in, as a new file.")
    ] = None,
    sheet: Annotated[
        Path | None,
        Option(
            metavar="OUT.png", help="Write frames before and after, and the numbered candidates."
        ),
    ] = None,
    take: Annotated[
        list[str] | None,
        Option(
            metavar="N=COLOR", help="Give this colour to the thing with that number on the sheet."
        ),
    ] = None,
    drop: Annotated[
        list[int] | None,
        Option(metavar="N", help="Neither colour nor paint out the thing with that number."),
    ] = None,
    pick: Annotated[
        list[str] | None,
        Option(
            metavar=_PICK,
            help="Give this colour to the entity at that pixel or in that box, and to others like it, "
            "as in red:320,180@1.5. With any pick, nothing is coloured automatically.",
        ),
    ] = None,
    pick_one: Annotated[
        list[str] | None,
        Option(
            metavar=_PICK, help="Give this colour to that one entity, and leave the rest as it is."
        ),
    ] = None,
    add: Annotated[
        list[str] | None,
        Option(metavar=_PICK, help="Add that part to the nearest entity of this colour."),
    ] = None,
    subtract: Annotated[
        list[str] | None,
        Option(metavar=_PICK, help="Take that part from the nearest entity of this colour."),
    ] = None,
    crop: Annotated[
        str | None, Option(metavar="X,Y,W,H", help="Keep only this box of the picture.")
    ] = None,
    hide: Annotated[
        list[str] | None, Option(metavar="X,Y,W,H", help="A box of HUD to paint out.")
    ] = None,
    segment: Annotated[
        Literal["auto", "colour", "color", "sam2"],
        Option(
            help="How entities are followed. auto asks the model SAM 2, and colour needs no model."
        ),
    ] = "auto",
    shape: Annotated[
        ProxyShape | None,
        Option(help="The shape in which each entity is painted. By default, its own outline."),
    ] = None,
    sam2_model: Annotated[
        str,
        Option(
            metavar="HUB_ID|FOLDER",
            envvar="AGR_SAM2",
            help="The model that finds and follows entities.",
        ),
    ] = DEFAULT_SAM2,
    as_json: AsJson = False,
) -> None:
    """Turn a recording into what the LoRA learned from: a pale grey world, flat proxies and no HUD."""
    from ..conform import summary
    from ..conform.automatic import Proposal, renumbered
    from ..conform.conformer import Conformer
    from ..conform.editing import Action, Amendments, parse_pick, parse_take, stamped
    from ..conform.plan import ConformPlan, parse_region
    from ..conform.sheet import draw_sheet

    outputs = (output, ".mp4"), (save_plan, ".json"), (draft, ".json"), (sheet, ".png")
    check_outputs(clip, [plan], *outputs)
    if draft and draft.exists():
        raise InputError(
            f"{draft}: is taken, and a draft must not replace what you wrote. Choose another name."
        )
    corrections: list[tuple[Action, str, list[str] | None]] = [
        ("alone", "--pick-one", pick_one),
        ("add", "--add", add),
        ("subtract", "--subtract", subtract),
    ]
    amendments = Amendments(
        [parse_pick(text) for text in pick or ()],
        None if crop is None else parse_region(crop, "--crop"),
        [parse_region(text, "--hide") for text in hide or ()],
        "colour" if segment == "color" else segment,
        shape,
        [parse_take(text) for text in take or ()],
        drop or (),
        [
            (action, parse_pick(it, flag))
            for action, flag, texts in corrections
            for it in texts or ()
        ],
    )
    recording = options.plan(clip)
    conformer = Conformer(recording, sam2_model)
    with ConsoleProgress() as progress:
        if plan:
            given = conformer.fit(amendments.applied_to(load_plan(plan, progress.warn)), progress)
            proposal = Proposal(stamped(given, recording))
            if (take or drop or sheet) and not given.passthrough:
                found = conformer.candidates(given, progress, amendments.segment)
                proposal = Proposal(renumbered(proposal.plan, found), (), tuple(found))
        else:
            given = amendments.applied_to(ConformPlan())
            proposal = conformer.propose(progress, given, amendments.segment)
        corrected = amendments.corrected(proposal.plan, proposal.candidates)
        conformed = conformer.apply(corrected, progress, doubts=proposal.doubts)
        inspection = conformed.save(output, progress)
        summary.announce(conformed, inspection, progress)
    spec = json.dumps(conformed.draft(inspection), indent=2)
    if save_plan:
        write_text(save_plan, conformed.plan.as_text() + "\n")
    if draft:
        write_text(draft, spec + "\n")
    if sheet:
        write_png(sheet, draw_sheet(conformer, conformed, proposal.candidates))
    if as_json:
        result = summary.as_json(conformed, inspection, proposal.candidates)
        emit(json.dumps({"output": str(output), **result}))
    else:
        emit(str(output) if draft else f"{output}\n\n{spec}")
