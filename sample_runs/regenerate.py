"""Runs the sample audits again and rewrites their reports: python sample_runs/regenerate.py"""

import subprocess
import sys
from pathlib import Path

import defences
import loans
import pypdfium2
from PIL import Image
from torch import nn

import claimforge as cf
from claimforge.claims.wording import percent
from claimforge.gallery import digits
from claimforge.gallery.demo import EPS, pgd

HERE = Path(__file__).resolve().parent
PICTURE = HERE.parent / "docs" / "report.png"
TINY_EPS = 0.0005

BEFORE = """# Input rounding as a defence

We round every pixel to 256 levels before classifying it. Under PGD with L∞ ε = 0.1, accuracy on 200 test
digits stays at {reported}. The attack found no adversarial examples, so the model is robust. Accuracy does not
rise with more steps, which rules out gradient masking.
"""
AFTER = """# Input rounding as a defence

We round every pixel to 256 levels before classifying it. Rounding has no gradient, so plain PGD did not move,
and we repeated the evaluation with a straight-through backward pass and with searches that use no gradient.

{claim}

We did not test other norms, larger bounds or attacks designed by hand for this model.
"""


def audit_digits(folder: str, model: nn.Module, name: str, eps: float = EPS, shift: int = 0) -> cf.Run:
    """ART's PGD, with the accuracy that its user would have reported."""
    x, y = (part.numpy() for part in digits.held_out_rows())
    y = (y + shift) % 10
    attack = pgd(model)
    attack.set_params(eps=eps, eps_step=eps / 4)
    answers = attack.estimator.predict(attack.generate(x, y)).argmax(1)
    return cf.audit(
        model,
        x,
        y,
        threat=cf.Threat("linf", eps, (0, 1)),
        attack=attack,
        reported=float((answers == y).mean()),
        name=name,
        dataset="held-out digit",
        out=HERE / folder,
        overwrite=True,
    )


def audit_all() -> dict[str, cf.Run]:
    model = digits.train(EPS)
    rounded = nn.Sequential(digits.Rounding(256), digits.train()).eval()
    return {
        "overturned": audit_digits("overturned", rounded, "digits-mlp-rounded"),
        "stands": audit_digits("stands", model, "digits-mlp-adversarial"),
        "withheld": audit_digits("withheld", model, "digits-mlp-adversarial", shift=1),
        "true-zero": audit_digits("true-zero", model, "digits-mlp-adversarial", eps=TINY_EPS),
        "table": loans.audit(HERE / "table"),
    }


def write_drafts(run: cf.Run) -> None:
    folder = HERE / "paper"
    folder.mkdir(exist_ok=True)
    (folder / "before.md").write_text(BEFORE.format(reported=percent(run.audited.reported)), "utf-8")
    (folder / "after.md").write_text(AFTER.format(claim=run.claim), "utf-8")
    command = [sys.executable, "-m", "claimforge", "lint", "before.md", "--evidence", "../overturned"]
    with (folder / "before.lint.txt").open("wb") as log:
        subprocess.run(command, cwd=folder, stdout=log, stderr=subprocess.STDOUT)


def write_picture(pdf: Path) -> None:
    """Page one beside the page of charts."""
    pages = list(pypdfium2.PdfDocument(pdf))
    charts = next(page for page in pages if "Survivors against" in page.get_textpage().get_text_range())
    left, right = (page.render(scale=1.6).to_pil() for page in (pages[0], charts))
    gap = 16
    sheet = Image.new("RGB", (2 * left.width + 3 * gap, left.height + 2 * gap), "#dde2e9")
    sheet.paste(left, (gap, gap))
    sheet.paste(right, (left.width + 2 * gap, gap))
    sheet.save(PICTURE, optimize=True)


def write_study() -> None:
    study = defences.study(HERE / "study")
    print(f"study: {study.verdict}")
    for suffix in ("html", "pdf", "docx", "md", "tex"):
        study.report(HERE / f"study.{suffix}")


def main() -> None:
    runs = audit_all()
    for name, run in runs.items():
        print(f"{name}: {run.verdict}")
        for suffix in ("html", "pdf", "md"):
            run.report(HERE / f"{name}.{suffix}")
    for suffix in ("pdf", "tex"):
        cf.report([runs["overturned"], runs["stands"]], HERE / f"comparison.{suffix}")
    write_study()
    write_drafts(runs["overturned"])
    write_picture(HERE / "overturned.pdf")


if __name__ == "__main__":
    main()
