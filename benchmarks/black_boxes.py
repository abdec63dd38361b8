"""How many of 200 digits survive, as the audit sees less and less of one adversarially trained network."""

import torch

from claimforge import Threat, audit
from claimforge.gallery import digits

net = digits.train(0.1)
x, y = (values.numpy() for values in digits.held_out_rows(200))


@torch.no_grad()
def scores(batch):
    return net(torch.tensor(batch)).numpy()


def labels(batch):
    return scores(batch).argmax(1)


VIEWS = [
    ("gradients", net, None),
    ("scores", scores, None),
    ("labels", labels, None),
    ("labels", labels, 20_000),
]

if __name__ == "__main__":
    for norm, eps in (("linf", 0.1), ("l2", 0.5), ("l1", 1.5)):
        for name, model, cap in VIEWS:
            run = audit(model, x, y, threat=Threat(norm, eps, (0, 1)), max_queries=cap, progress=False)
            queries = sum(rung.forward_passes for rung in run.rungs)
            standing = f"{run.result.survivors} of {run.result.clean_correct}"
            print(f"{norm} {eps} {name}, cap {cap}: {standing}, {queries:,} queries")
