"""Trains the linter's adapter: python benchmarks/lint_train.py CHECKOUTS [--base NAME] [--out FILE].

CHECKOUTS is as in lint_corpus.py. The threshold is chosen on the development repositories. The test
repositories are never read here: lint_accuracy.py scores them.
"""

import argparse
import json
import random
import time
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from lint_corpus import examples
from safetensors.torch import load_file, save_file
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from torch import nn
from transformers import AutoModel

from claimforge.linter.kinds import base_model
from claimforge.linter.kinds.encoder import Tokens
from claimforge.linter.kinds.question import KINDS, Question

BATCH = 16


class LowRank(nn.Module):
    """A frozen linear layer plus a trained product of two thin matrices (LoRA)."""

    def __init__(self, frozen, rank):
        super().__init__()
        self.frozen = frozen
        self.down = nn.Parameter(torch.randn(rank, frozen.in_features) / frozen.in_features**0.5)
        self.up = nn.Parameter(torch.zeros(frozen.out_features, rank))

    def forward(self, x):
        y = self.frozen(x)
        return torch.addmm(y.flatten(0, 1), x.flatten(0, 1) @ self.down.T, self.up.T).view_as(y)


class Classifier(nn.Module):
    def __init__(self, folder, layers, frozen, rank):
        super().__init__()
        self.base = AutoModel.from_pretrained(
            folder,
            add_pooling_layer=False,
            hidden_act="gelu_pytorch_tanh",
            hidden_dropout_prob=0.0,
            attention_probs_dropout_prob=0.0,
        ).requires_grad_(False)
        self.base.encoder.layer = self.base.encoder.layer[:layers]
        for parent in list(self.base.encoder.layer[frozen:].modules()):
            for name, child in parent.named_children():
                if isinstance(child, nn.Linear):
                    setattr(parent, name, LowRank(child, rank))
        self.head = nn.Linear(self.base.config.hidden_size, len(KINDS))

    def forward(self, batch):
        lengths, starts = torch.tensor([[len(tokens), start] for tokens, start in batch]).T[..., None]
        width, pad = int(lengths.max()), self.base.config.pad_token_id
        ids = torch.tensor([tokens + [pad] * (width - len(tokens)) for tokens, _ in batch])
        present = torch.arange(width) < lengths
        hidden = self.base(ids, attention_mask=present).last_hidden_state
        own = (present & (torch.arange(width) >= starts))[..., None]
        return self.head((hidden * own).sum(1) / own.sum(1))


def batches(indices, inputs):
    """Inputs of like length go together."""
    ordered = sorted(indices, key=lambda index: len(inputs[index][0]) + 4 * random.random())
    found = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return random.sample(found, len(found))


@torch.no_grad()
def predict(model, inputs):
    found = torch.empty(len(inputs), len(KINDS))
    for batch in batches(range(len(inputs)), inputs):
        found[batch] = model([inputs[index] for index in batch]).softmax(1)
    return found


def in_doubt(found):
    """How likely each sentence is to be a claim, by its words alone. It picks the non-claims to train on."""
    words = TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True)
    features = words.fit_transform([asked.sentence for asked, _ in found])
    linear = LogisticRegression(C=6, class_weight="balanced", max_iter=300)
    claims = [kind != "none" for _, kind in found]
    return torch.tensor(cross_val_predict(linear, features, claims, method="predict_proba")[:, 1]).float()


def train(model, tokens, found, epochs, rate):
    """An epoch has the claims, the rare kinds twice, the non-claims that are in doubt, and a tenth of the others.

    Abstracts repeat each other, so each epoch has half of them. Half of the sentences come without their context,
    which the model would otherwise learn by heart.
    """
    labels, doubt = torch.tensor([KINDS.index(kind) for _, kind in found]), in_doubt(found)
    abstract = torch.tensor([asked.heading == "Abstract" for asked, _ in found])
    half = torch.randint(2, (len(found),))
    optimiser = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], rate, fused=True)
    rare = (labels.bincount()[labels] < 50).nonzero()[:, 0].tolist()
    for epoch in range(epochs):
        inputs = [
            tokens(asked if random.random() < 0.5 else Question("", "", asked.sentence)) for asked, _ in found
        ]
        kept = (labels > 0) | (doubt > 0.15) | (torch.rand(len(found)) < 0.1)
        kept &= ~abstract | (half == epoch % 2)
        steps = batches(kept.nonzero()[:, 0].tolist() + rare, inputs)
        for step, batch in enumerate(steps):
            done = (epoch + step / len(steps)) / epochs
            optimiser.param_groups[0]["lr"] = rate * min(done / 0.05 + 0.01, 1 - done)
            logits = model([inputs[index] for index in batch])
            nn.functional.cross_entropy(logits, labels[batch]).backward()
            nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], 1.0)
            optimiser.step()
            optimiser.zero_grad()
            if step % 50 == 0:
                print(f"  step {step} of {len(steps)}, {time.process_time():.0f} s", flush=True)
        print(f"epoch {epoch + 1}: {int(kept.sum())} sentences, {time.process_time():.0f} s", flush=True)


def scores(probabilities, labels, threshold):
    said, true = 1 - probabilities[:, 0] >= threshold, labels > 0
    right = int((said & true).sum())
    precision, recall = right / max(1, int(said.sum())), right / int(true.sum())
    return {"f1": 2 * right / int(said.sum() + true.sum()), "precision": precision, "recall": recall}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--base", default=base_model.NAME)
    parser.add_argument("--layers", type=int, default=12, help="of the base, that are kept")
    parser.add_argument("--frozen", type=int, default=0, help="of those, that get no adapter")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--rate", type=float, default=5e-4)
    parser.add_argument("--start", type=Path, help="an adapter to go on training")
    parser.add_argument("--out", type=Path, default="adapter.safetensors")
    options = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)

    revision = base_model.REVISION if options.base == base_model.NAME else None
    folder = Path(snapshot_download(options.base, revision=revision, allow_patterns=base_model.FILES))
    tokens, model = Tokens(folder), Classifier(folder, options.layers, options.frozen, options.rank)
    if options.start:
        weights = load_file(options.start)
        for name, parameter in model.named_parameters():
            if parameter.requires_grad:
                parameter.data = weights[name.removeprefix("base.")].float()
    train(model, tokens, examples(options.checkouts, "train"), options.epochs, options.rate)
    trained = {
        name.removeprefix("base."): p.detach().half()
        for name, p in model.named_parameters()
        if p.requires_grad
    }
    settings = {"base": options.base, "revision": folder.name, "layers": str(len(model.base.encoder.layer))}
    save_file(trained, options.out, settings | {"threshold": "0.5"})  # so that a failure below loses nothing

    held_out = examples(options.checkouts, "development")
    labels = torch.tensor([KINDS.index(kind) for _, kind in held_out])
    probabilities = predict(model, [tokens(asked) for asked, _ in held_out])
    table = {step / 20: scores(probabilities, labels, step / 20) for step in range(1, 19)}
    threshold = max(table, key=lambda at: min(table[at]["precision"], table[at]["recall"]))
    print(options.base, "threshold", threshold, json.dumps(table[threshold]))
    save_file(trained, options.out, settings | {"threshold": str(threshold)})
    return probabilities


if __name__ == "__main__":
    main()
