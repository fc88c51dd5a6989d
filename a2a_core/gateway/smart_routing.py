"""The smart-routing skill, and the models that a request names."""

from __future__ import annotations

from time import monotonic

from .. import Context, Metadata, SkillError
from .config import AUTO, NO_PROVIDERS, Config, Model
from .fields import Fields
from .request import read_options, read_prompt
from .routing import Route, Router, account, error_of
from .stopping import stop_on_cancel


def smart_routing(router: Router, ctx: Context) -> None:
    """Answer with the best available model, failing over to the next, within a budget."""
    started, options = monotonic(), read_options(ctx)
    require_models(router.config)
    prompt, budget = read_prompt(ctx, options), options.number("budget", None)
    combo = options.name("combo", "default")
    route = Route(router, prompt, choose_models(router.config, options), budget, combo)
    with stop_on_cancel(ctx) as stop:
        route.run(ctx.emit, stop)
    ctx.emit(Metadata(account([route], route, budget, monotonic() - started)))
    if not route.succeeded:
        raise error_of([route])


def choose_models(config: Config, options: Fields) -> list[list[Model]]:
    """The named model, then the combo's in their order. Without either, all as one tier."""
    name = options.name("model", AUTO)
    tiers = [] if name == AUTO else [config.find(name, options, "model")]
    return tiers + [[model] for model in combo_models(config, options)] or [config.chat_models]


def combo_models(config: Config, options: Fields) -> list[Model]:
    """The models of the combo that the request names, if it names one."""
    name = options.name("combo", None)
    if name and name not in config.combos:
        known = ", ".join(config.combos) or "none"
        raise options.error(
            "combo", f"names {name!r}, which is not a combo here; there are {known}"
        )
    return config.combos[name] if name else []


def require_models(config: Config) -> None:
    """Fail the task if no model can chat."""
    if not config.chat_models:
        raise SkillError(
            "No configured model has the chat capability" if config.providers else NO_PROVIDERS
        )
