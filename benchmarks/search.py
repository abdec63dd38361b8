"""claimforge beside AutoAttack and ART's PGD: survivors, passes, time and peak memory.

    python benchmarks/search.py speed|strength|hard|memory|art|resnet18 [--reference DIR] [--device cuda]

Every measurement runs in a process of its own. Needs `pip install pyautoattack`.
"""

import argparse
import json
import resource
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch

import claimforge as cf


@dataclass(frozen=True)
class AttackContext:
    model: str
    data: str
    rows: int
    norm: str
    eps: float

    def __str__(self):
        return f"{self.model:<21}{self.norm:<5}{self.eps:<8.4g}{self.rows:>6}"


SPEED = [
    AttackContext("cifar_resnet2b", "cifar_test_1000", 500, "linf", 2 / 255),
    AttackContext("cifar_cnn_a_mix", "cifar_test_1000", 500, "linf", 2 / 255),
    AttackContext("mnist_madry_tiny", "mnist_test_1000", 500, "linf", 0.3),
    AttackContext("cifar_resnet2b", "cifar_test_1000", 500, "l2", 0.5),
    AttackContext("cifar_cnn_a_adv", "cifar_test_1000", 500, "l2", 0.5),
    AttackContext("mnist_cnn_a_adv", "mnist_test_1000", 500, "l2", 1.0),
]


def load(setting, options):
    sys.path.insert(0, str(options.reference))
    sys.dont_write_bytecode = True
    import nets

    x, y = nets.data(setting.data)
    if setting.model == "resnet18":
        import timm

        body = timm.create_model("resnet18.a1_in1k", pretrained=True)
        model = torch.nn.Sequential(nets.Normalise(*nets.IMAGENET), body).eval()
    else:
        model = nets.load(setting.model)
    rows = torch.arange(setting.rows) % len(x)
    if setting.data == "mnist_hard_40":
        owners = np.load(options.reference / "data" / "mnist_hard_40.npz")["model"]
        rows = torch.from_numpy(np.flatnonzero(owners == setting.model))
    return model.to(options.device), x[rows].to(options.device), y[rows].to(options.device)


def claimforge(effort="standard"):
    audit = cf.audit  # imported before the clock starts, as the peers are

    def run(model, x, y, setting):
        done = audit(
            model, x, y, threat=cf.Threat(setting.norm, setting.eps, (0, 1)), effort=effort, progress=False
        )
        search = next(rung for rung in done.rungs if rung.name == "effort").measurements["search_seconds"]
        stored = sum(array.nbytes for group in done.bundle.tensors.values() for array in group.values())
        return {
            "survivors": done.result.survivors,
            "search_share": search / done.evidence.seconds,
            "stored_mb": stored / 1e6,
            # Its own count: a replayed CUDA graph calls no hook.
            "passes": sum(rung.forward_passes for rung in done.rungs),
        }

    return run


def search_alone(steps):
    """The gradient search and its judge, without the ladder."""
    from claimforge.adapters.adapt import adapt
    from claimforge.adapters.sample import read_sample
    from claimforge.adapters.served import ServedModel
    from claimforge.judge.cases import Cases
    from claimforge.judge.judge import Judge
    from claimforge.search.searcher import Job, Searcher
    from claimforge.threat.goal import Goal
    from claimforge.threat.space import Space

    def run(model, x, y, setting):
        sample = read_sample(x, y)
        served = ServedModel(adapt(model, sample.form), sample)
        served.batch_size = 128
        space = Space(cf.Threat(setting.norm, setting.eps, (0, 1)), sample.form.shape, x.dtype, x.device)
        cases = Cases(torch.arange(len(x)), x.flatten(1), y, Goal())
        cases = cases[served.scores(cases.x).argmax(1) == y]
        searcher = Searcher(Judge(served, space), cases, None, 0, "standard", repairs=False)
        return {"survivors": len(searcher.run(Job("uniform", "exact", steps), cases).open)}

    return run


def standing(model, x, points, y):
    with torch.no_grad():
        batches = zip(x.split(250), points.to(x).split(250), y.split(250), strict=True)
        return {
            "survivors": sum(
                int(((model(a).argmax(1) == c) & (model(b).argmax(1) == c)).sum()) for a, b, c in batches
            )
        }


def autoattack(batch_size=250):
    from pyautoattack import AutoAttack

    def run(model, x, y, setting):
        attack = AutoAttack(model, norm=setting.norm.capitalize(), eps=setting.eps, seed=0, device=x.device)
        return standing(model, x, attack.run_standard_evaluation(x, y, batch_size=batch_size)[0], y)

    return run


def art():
    from art.attacks.evasion import ProjectedGradientDescent
    from art.estimators.classification import PyTorchClassifier

    def run(model, x, y, setting):
        classes = model(x[:1]).shape[1]
        place = "gpu" if x.is_cuda else "cpu"
        wrapper = PyTorchClassifier(
            model, torch.nn.CrossEntropyLoss(), x.shape[1:], classes, clip_values=(0, 1), device_type=place
        )
        attack = ProjectedGradientDescent(
            wrapper, {"linf": np.inf, "l2": 2}[setting.norm], setting.eps, verbose=False
        )
        return standing(model, x, torch.from_numpy(attack.generate(x.cpu().numpy(), y.cpu().numpy())), y)

    return run


TOOLS = {
    "claimforge": claimforge,
    **{f"{2**k} steps": lambda k=k: search_alone(2**k) for k in range(7)},
    "thorough": lambda: claimforge("thorough"),
    "AutoAttack": autoattack,
    "ART PGD-100": art,
}


def _measure(tool, setting, options):
    torch.set_num_threads(options.threads)
    run, (model, x, y) = TOOLS[tool](), load(setting, options)
    passes = [0]
    next(model.children()).register_forward_pre_hook(
        lambda _, inputs: passes.__setitem__(0, passes[0] + len(inputs[0]))
    )
    model(x[:2].clone().requires_grad_()).sum().backward()
    # One thread's CPU time does not depend on what else the machine is doing.
    clock = time.process_time if options.device == "cpu" and options.threads == 1 else time.perf_counter
    started = clock()
    result = run(model, x, y, setting)
    result = {"seconds": clock() - started, "passes": passes[0], "data_mb": x.nbytes / 1e6} | result
    result["peak_mb"] = (
        torch.cuda.max_memory_allocated()
        if x.is_cuda
        else 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    ) / 1e6
    if x.is_cuda and tool == "claimforge":
        result["busy"] = busy_seconds(lambda: run(model, x, y, setting), "cuda") / result["seconds"]
    return result


def busy_seconds(work, device):
    """The time during which at least one kernel or copy runs on the device."""
    with torch.profiler.profile(
        activities=[getattr(torch.profiler.ProfilerActivity, device.upper())]
    ) as profile:
        work()
    # The profiler's own tables take minutes to build from this many events.
    events = [e for e in profile.profiler.kineto_results.events() if e.device_type().name == device.upper()]
    busy = reached = 0
    for start, end in sorted((event.start_ns(), event.start_ns() + event.duration_ns()) for event in events):
        busy, reached = busy + max(end - max(start, reached), 0), max(reached, end)
    return busy / 1e9


def measure(tool, setting, options, remark=""):
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        r = process.submit(_measure, tool, setting, options).result()
    extra = f"  search {r['search_share']:.0%}" if "search_share" in r else ""
    extra += f"  GPU busy {r['busy']:.0%}" if "busy" in r else ""
    print(
        f"{setting}  "
        f"{tool:<12}{r['survivors']:>6}{r['passes']:>11,}{r['seconds']:>9.2f}{r['peak_mb']:>8.0f}{extra}{remark}",
        flush=True,
    )
    return r


def speed(options, settings=SPEED):
    ratios = {}
    for setting in (s for s in settings if options.norm in (None, s.norm)):
        ours, theirs = (measure(tool, setting, options) for tool in ("claimforge", "AutoAttack"))
        ratios.setdefault(setting.norm, []).append(theirs["seconds"] / ours["seconds"])
    for norm, values in ratios.items():
        print(
            f"{norm}: {statistics.geometric_mean(values):.0f} times faster in the geometric mean, "
            f"{min(values):.0f} at worst"
        )


def resnet18(options):
    speed(options, [AttackContext("resnet18", "nips17_dev_100", 100, "linf", 0.1 / 255)])


def against_art(options):
    for setting in SPEED[:3]:
        theirs = measure("ART PGD-100", setting, options)
        seconds, steps = 0, 1
        while True:  # the failed tries count too
            ours = measure(f"{steps} steps", setting, options)
            seconds, steps = seconds + ours["seconds"], 2 * steps
            if ours["survivors"] <= theirs["survivors"] or steps > 64:
                break
        print(f"  {ours['survivors']} survivors in {seconds / theirs['seconds']:.1%} of ART's time")


def strength(options):
    """Against AutoAttack's recorded results, which saves running it."""
    ours = theirs = 0
    for known in json.loads((options.reference / "autoattack.json").read_text()):
        setting = AttackContext(*(known[name] for name in ("model", "data", "rows", "norm", "eps")))
        remark = f"  AutoAttack {known['survivors']}, proved {known.get('proved', '-')}"
        ours += measure("claimforge", setting, options, remark)["survivors"]
        theirs += known["survivors"]
    print(f"{ours} survivors in all, against AutoAttack's {theirs}")


def hard(options):
    settings = [
        AttackContext(model, "mnist_hard_40", 20, "linf", 0.3)
        for model in ("mnist_cnn_a_adv", "mnist_madry_tiny")
    ]
    print(f"{40 - sum(measure('thorough', s, options)['survivors'] for s in settings)} of 40 broken")


def memory(options):
    for rows in (1000, 10_000):
        r = measure("claimforge", replace(SPEED[0], rows=rows), options)
        print(
            f"  {r['peak_mb'] - r['data_mb'] - r['stored_mb']:.0f} MB beyond the data and the stored points"
        )


SUITES = {
    "speed": speed,
    "strength": strength,
    "hard": hard,
    "memory": memory,
    "art": against_art,
    "resnet18": resnet18,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("suites", nargs="+", choices=SUITES)
    parser.add_argument("--reference", type=Path, default=Path(__file__).parents[2] / "shared" / "reference")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--norm", choices=["linf", "l2"], help="only this half of the speed suite")
    arguments = parser.parse_args()
    print(
        f"{'model':<21}{'norm':<5}{'eps':<8}{'rows':>6}  "
        f"{'tool':<12}{'stand':>6}{'passes':>11}{'seconds':>9}{'MB':>8}"
    )
    for suite in arguments.suites:
        SUITES[suite](arguments)
