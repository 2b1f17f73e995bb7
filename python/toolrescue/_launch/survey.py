"""Finds out which model a running server has, and how large its context is."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import urlencode

from . import UPSTREAM_KEY, LaunchError
from .ask import Answer, ask

ANSWER_SECONDS = 10
LOAD_SECONDS = 600
MOST_LISTED = 20
_ENLARGE = "give the upstream's model a context of {tokens} tokens or more"


@dataclass(frozen=True)
class ModelCard:
    name: str
    context: int | None
    remedy: str = _ENLARGE
    """How to get a context of `{tokens}`."""


class Survey:
    """Without `may_load`, a model that is not loaded stays so, and its context may not be known."""

    def __init__(self, url: str, key: str | None, *, may_load: bool) -> None:
        self._url = url
        self._root = url.removesuffix("/v1")
        self._key = key
        self._may_load = may_load

    def model(self, wanted: str | None) -> ModelCard:
        cards = self._cards()
        name = self._choose(list(cards), wanted)
        card = cards.get(name, {})
        if context := _tokens(card.get("max_model_len") or card.get("context_length")):
            return ModelCard(name, context)
        if "version" in self._ask(f"{self._root}/api/version").document:
            remedy = "start Ollama with OLLAMA_CONTEXT_LENGTH={tokens} or more, or raise the model's num_ctx"
            return ModelCard(name, self._context_in_ollama(name), remedy)
        if context := self._context_in_llama_server(name):
            return ModelCard(
                name, context, "start llama-server with --ctx-size {tokens} or more for each slot"
            )
        if context := self._context_in_lm_studio(name):
            return ModelCard(
                name, context, "load the model in LM Studio with a context length of {tokens} or more"
            )
        return ModelCard(name, None)

    def _ask(self, url: str, seconds: float = ANSWER_SECONDS, body: dict[str, Any] | None = None) -> Answer:
        try:
            return ask(url, self._key, seconds, body)
        except OSError as error:
            raise LaunchError(
                f"cannot reach the upstream at {self._url}: {error.strerror or error}; "
                "start it, or correct --upstream"
            ) from None

    def _cards(self) -> dict[str, dict[str, Any]]:
        answer = self._ask(f"{self._root}/v1/models")
        # A path such as `/api/v3` may stand for `/v1`.
        if answer.status == 404:
            answer = self._ask(f"{self._root}/models")
        if answer.status in (401, 403):
            raise LaunchError(f"the upstream at {self._url} wants a valid key; put it in ${UPSTREAM_KEY}")
        if answer.status >= 500:
            raise LaunchError(
                f"the upstream at {self._url} answers with the status {answer.status}; "
                "wait until it has loaded its model, or look at its log"
            )
        return {str(card["id"]): card for card in _objects(answer.document, "data") if "id" in card}

    def _choose(self, names: list[str], wanted: str | None) -> str:
        if not names and not wanted:
            raise LaunchError(
                f"the upstream at {self._url} lists no model; load one, or name it with --model"
            )
        listing = ", ".join(map(ascii, names[:MOST_LISTED]))
        if len(names) > MOST_LISTED:
            listing += " and more"
        if not wanted:
            if len(names) > 1:
                raise LaunchError(f"the upstream has several models; choose with --model among {listing}")
            return names[0]
        # Ollama lists a name with its tag.
        if f"{wanted}:latest" in names:
            return f"{wanted}:latest"
        if names and wanted not in names:
            raise LaunchError(f"the upstream has no model {wanted!a}; choose with --model among {listing}")
        return wanted

    def _context_in_ollama(self, name: str) -> int | None:
        """It chooses the context when it loads a model, which a request without a prompt makes it do."""
        if self._may_load:
            loaded = self._ask(f"{self._root}/api/generate", LOAD_SECONDS, {"model": name, "stream": False})
            if error := loaded.document.get("error"):
                raise LaunchError(f"Ollama cannot load {name!a}: {error!a:.300}; choose another --model")
        for running in _objects(self._ask(f"{self._root}/api/ps").document, "models"):
            if running.get("name") == name:
                return _tokens(running.get("context_length"))
        return None

    def _context_in_llama_server(self, name: str) -> int | None:
        """A router needs the name, and answers when the model has loaded."""
        query = urlencode({"model": name}, errors="replace")
        if self._may_load:
            props = self._ask(f"{self._root}/props?{query}", LOAD_SECONDS)
        else:
            props = self._ask(f"{self._root}/props?{query}&autoload=false")
        match props.document:
            case {"default_generation_settings": {"n_ctx": context}}:
                return _tokens(context)
        return None

    def _context_in_lm_studio(self, name: str) -> int | None:
        """Only a loaded instance has one. A model's `max_context_length` may be far more."""
        for model in _objects(self._ask(f"{self._root}/api/v1/models").document, "models"):
            for instance in _objects(model, "loaded_instances"):
                match instance:
                    case {"id": loaded, "config": {"context_length": context}} if loaded == name:
                        return _tokens(context)
        return None


def _objects(document: dict[str, Any], field: str) -> list[dict[str, Any]]:
    items = document.get(field)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []


def _tokens(value: object) -> int | None:
    return value if isinstance(value, int) and value > 0 else None
