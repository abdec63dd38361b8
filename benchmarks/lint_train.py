"""Trains the linter's adapter: python benchmarks/lint_train.py CHECKOUTS [--base NAME] [--out FILE].

CHECKOUTS is as in lint_corpus.py. The threshold is chosen on the development repositories. The test
repositories are never read here: lint_accuracy.py scores them. It needs a processor with bfloat16 to be quick.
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
from sklearn.metrics import average_precision_score
from sklearn.model_selection import cross_val_predict
from torch import nn
from torch.nn import functional

from claimforge.linter.kinds import base_model
from claimforge.linter.kinds.encoder import Tokens
from claimforge.linter.kinds.question import KINDS, Question

BATCH = 16


class Classifier(nn.Module):
    """The frozen base in bfloat16, with a product of two thin matrices added to each linear layer (LoRA)."""

    def __init__(self, folder, rank):
        super().__init__()
        self.config = json.loads((folder / "config.json").read_text())
        self.base = {
            name.removeprefix(f"{self.config['model_type']}."): weight.bfloat16()
            for name, weight in load_file(folder / "model.safetensors").items()
        }
        self.trained = {}
        for name, weight in self.base.items():
            if name.startswith("encoder.") and weight.ndim == 2:
                rows, columns = weight.shape
                self.trained[name.replace("weight", "down")] = torch.randn(rank, columns) / columns**0.5
                self.trained[name.replace("weight", "up")] = torch.zeros(rows, rank)
        self.trained["head.weight"] = 0.02 * torch.randn(len(KINDS), self.config["hidden_size"])
        self.trained["head.bias"] = torch.zeros(len(KINDS))
        self.centre, self.scale = 0.0, 1.0
        for weight in self.trained.values():
            weight.requires_grad_()

    def linear(self, x, name):
        down, up = (self.trained[f"{name}.{part}"].bfloat16() for part in ("down", "up"))
        y = functional.linear(x, self.base[f"{name}.weight"], self.base[f"{name}.bias"])
        return y.addmm_(x @ down.T, up.T)

    def norm(self, x, name):
        weight, bias = (self.base[f"{name}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return functional.layer_norm(x, weight.shape, weight, bias, self.config["layer_norm_eps"])

    def forward(self, batch):
        standard = (self.pooled(batch) - self.centre) * self.scale
        return functional.linear(standard, self.trained["head.weight"], self.trained["head.bias"])

    @torch.no_grad()
    def standardise(self, batch):
        """RoBERTa's outputs differ little between sentences, so a head learns slowly from them as they are."""
        pooled = self.pooled(batch)
        self.centre, self.scale = pooled.mean(0), 0.4 / pooled.std(0)

    def load(self, adapter, batch):
        for name, weight in adapter.items():
            self.trained[name].data = weight.float()
        self.standardise(batch)
        self.trained["head.bias"].data += adapter["head.weight"].float() @ self.centre
        self.trained["head.weight"].data /= self.scale

    def adapter(self):
        """With the standardising folded into the head."""
        weight = self.trained["head.weight"].detach() * self.scale
        head = {"head.weight": weight, "head.bias": self.trained["head.bias"].detach() - weight @ self.centre}
        return {name: each.detach().half() for name, each in self.trained.items()} | head

    def pooled(self, batch):
        lengths, starts = torch.tensor([[len(tokens), start] for tokens, start in batch]).T[..., None]
        places, pad = torch.arange(int(lengths.max())), self.config["pad_token_id"]
        ids = torch.tensor([tokens + [pad] * (len(places) - len(tokens)) for tokens, _ in batch])
        present = places < lengths
        own = (present & (places >= starts)).float()
        first = pad + 1 if self.config["model_type"] == "roberta" else 0
        x = self.base["embeddings.word_embeddings.weight"][ids]
        x += self.base["embeddings.position_embeddings.weight"][places + first]
        x = self.norm(x + self.base["embeddings.token_type_embeddings.weight"][0], "embeddings").flatten(0, 1)
        for index in range(self.config["num_hidden_layers"]):
            layer = f"encoder.layer.{index}"
            query, key, value = (
                self.linear(x, f"{layer}.attention.self.{part}")
                .view(*ids.shape, self.config["num_attention_heads"], -1)
                .transpose(1, 2)
                .float()
                for part in ("query", "key", "value")
            )
            mixed = functional.scaled_dot_product_attention(query, key, value, present[:, None, None])
            mixed = self.linear(
                mixed.transpose(1, 2).reshape(x.shape).bfloat16(), f"{layer}.attention.output.dense"
            )
            x = self.norm(x + mixed, f"{layer}.attention.output")
            inner = functional.gelu(self.linear(x, f"{layer}.intermediate.dense"))
            x = self.norm(x + self.linear(inner, f"{layer}.output.dense"), f"{layer}.output")
        return (own[:, None] @ x.view(*ids.shape, -1).float())[:, 0] / own.sum(1, keepdim=True)


def batches(indices, inputs):
    """Inputs of like length go together."""
    ordered = sorted(indices, key=lambda index: len(inputs[index][0]) + 3 * random.random())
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
    """An epoch has the claims, the rare kinds twice, the non-claims that are in doubt, and an eighth of the others.

    Abstracts repeat each other, so each epoch has half of them. A third of the sentences come without their context,
    which the model would otherwise learn by heart.
    """
    labels, doubt = torch.tensor([KINDS.index(kind) for _, kind in found]), in_doubt(found)
    abstract = torch.tensor([asked.heading == "Abstract" for asked, _ in found])
    half = torch.randint(2, (len(found),))
    optimiser = torch.optim.AdamW(model.trained.values(), rate, fused=True)
    rare = (labels.bincount()[labels] < 50).nonzero()[:, 0].tolist()
    for epoch in range(epochs):
        inputs = [
            tokens(Question("", "", asked.sentence) if random.random() < 1 / 3 else asked)
            for asked, _ in found
        ]
        kept = (labels > 0) | (doubt > 0.15) | (torch.rand(len(found)) < 1 / 8)
        kept &= ~abstract | (half == epoch % 2)
        steps = batches(kept.nonzero()[:, 0].tolist() + rare, inputs)
        losses = []
        for step, batch in enumerate(steps):
            done = (epoch + step / len(steps)) / epochs
            optimiser.param_groups[0]["lr"] = rate * min(done / 0.05 + 0.01, 1 - done)
            logits = model([inputs[index] for index in batch])
            loss = functional.cross_entropy(logits, labels[batch], label_smoothing=0.03)
            loss.backward()
            losses.append(loss.item())
            nn.utils.clip_grad_norm_(model.trained.values(), 1.0)
            optimiser.step()
            optimiser.zero_grad()
        print(
            f"epoch {epoch + 1}: loss {sum(losses) / len(losses):.3f}, {time.process_time():.0f} s",
            flush=True,
        )


def scores(said, true):
    right = int((said & true).sum())
    precision, recall = right / max(1, int(said.sum())), right / int(true.sum())
    return {"f1": 2 * right / int(said.sum() + true.sum()), "precision": precision, "recall": recall}


def threshold(model, tokens, held_out):
    """Where precision meets recall."""
    true = torch.tensor([kind != "none" for _, kind in held_out])
    claim = 1 - predict(model, [tokens(asked) for asked, _ in held_out])[:, 0]
    table = {step / 20: scores(claim >= step / 20, true) for step in range(1, 19)}
    best = max(table, key=lambda at: min(table[at]["precision"], table[at]["recall"]))
    print(f"at {best}: {table[best]}; average precision {average_precision_score(true, claim):.3f}")
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkouts", type=Path)
    parser.add_argument("--base", default=base_model.NAME)
    parser.add_argument("--start", type=Path, help="an adapter to go on training")
    parser.add_argument("--rank", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--rate", type=float, default=5e-4)
    parser.add_argument("--out", type=Path, default="adapter.safetensors")
    options = parser.parse_args()
    random.seed(bool(options.start))
    torch.manual_seed(bool(options.start))

    revision = base_model.REVISION if options.base == base_model.NAME else None
    folder = Path(snapshot_download(options.base, revision=revision, allow_patterns=base_model.FILES))
    tokens, model = Tokens(folder), Classifier(folder, options.rank)
    found, held_out = (examples(options.checkouts, split) for split in ("train", "development"))
    print(f"{len(found)} sentences, {sum(kind != 'none' for _, kind in found)} of them claims")
    sample = [tokens(asked) for asked, _ in random.sample(found, 64)]
    if options.start:
        model.load(load_file(options.start), sample)
    else:
        model.standardise(sample)
    train(model, tokens, found, options.epochs, options.rate)
    settings = {"layers": model.config["num_hidden_layers"], "threshold": threshold(model, tokens, held_out)}
    save_file(model.adapter(), options.out, {name: str(value) for name, value in settings.items()})


if __name__ == "__main__":
    main()
