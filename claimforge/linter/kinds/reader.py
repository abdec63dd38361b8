"""Gives each sentence its kind: from the cache, else from the chosen model, else from the stock phrases."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from claimforge.errors import InputError
from claimforge.linter.kinds import base_model, stock
from claimforge.linter.kinds.cache import Cache, key
from claimforge.linter.kinds.question import Answer, Question

if TYPE_CHECKING:
    from claimforge.linter.kinds.encoder import Encoder

CHOICES = ("auto", "model", "offline", "stock")


class Reader:
    """`choice` is one of CHOICES, the folder of the base model, or the URL of an endpoint that serves `model`."""

    def __init__(self, choice: str = "auto", model: str | None = None, cache: Path | None = None) -> None:
        self.choice, self._model, self._cache_path = choice, model, cache
        self._is_remote = choice.startswith(("http://", "https://"))
        if choice not in CHOICES and not self._is_remote and not Path(choice).is_dir():
            raise InputError(f"the reader must be {', '.join(CHOICES)}, a folder or a URL, not {choice!r}")
        self.missing = ""  # why the model could not be had

    @property
    def was_asked_for(self) -> bool:
        return self.choice not in ("auto", "offline")

    def answers(self, questions: list[Question]) -> list[Answer | None]:
        """None where no model could read the sentence."""
        if self.choice == "stock" or not questions:
            return [Answer(stock.asserted(question.sentence)) for question in questions]
        keys = [key(self._identity, question) for question in questions]
        unknown = {k: q for k, q in zip(keys, questions, strict=True) if k not in self._cache.answers}
        answers: dict[str, Answer] = {}
        try:
            answers.update(zip(unknown, self._ask(list(unknown.values())) if unknown else (), strict=False))
        finally:  # an endpoint that fails halfway is not asked the same again
            if answers:
                self._cache.add(answers)
        return [self._cache.answers.get(each) for each in keys]

    def _ask(self, questions: list[Question]) -> Iterator[Answer]:
        if self._is_remote:
            from claimforge.linter.kinds.endpoint import Endpoint

            yield from map(Answer, map(Endpoint(self.choice, self._model).kind, questions))
        elif self._encoder:
            yield from self._encoder.answers(questions)

    @cached_property
    def _cache(self) -> Cache:
        return Cache(self._cache_path)

    @cached_property
    def _identity(self) -> str:
        return (
            f"{self.choice} {self._model}"
            if self._is_remote
            else str(zlib.crc32(base_model.ADAPTER.read_bytes()))
        )

    @cached_property
    def _encoder(self) -> "Encoder | None":
        from claimforge.linter.kinds.encoder import load

        if self.choice not in CHOICES:
            return load(base_model.from_folder(Path(self.choice)), base_model.ADAPTER)
        try:
            return load(base_model.from_hub(download=self.choice != "offline"), base_model.ADAPTER)
        except base_model.NoModel as reason:
            self.missing = str(reason)
            return None
