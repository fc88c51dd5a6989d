"""The smart-routing skill, and the models that a request names."""

from __future__ import annotations

from time import monotonic

from .. import Context, Metadata, SkillError
from .access import payer_of
from .config import AUTO, NO_PROVIDERS, Config, Model
from .fields import Fields
from .options import read_options
from .outcomes import account, error_of
from .request import read_prompt
from .router import Router
from .routing import Route
from .stopping import watching_task


def smart_routing(router: Router, ttl: float, ctx: Context) -> None:
    """Answer with the best available model, failing over to the next, within a budget."""
    started = monotonic()
    config = router.config
    options = read_options(ctx)
    require_models(config)
    prompt = read_prompt(ctx, options)
    budget = options.number("budget", None)
    combo = options.name("combo", "default")
    tiers = choose_models(config, options)
    route = Route(router, payer_of(config, ctx), prompt, tiers, budget, combo)
    with watching_task(ctx, ttl) as stop:
        route.run(ctx.emit, stop)
    ctx.emit(Metadata(account([route], route, budget, monotonic() - started)))
    if not route.succeeded:
        raise error_of([route])


def choose_models(config: Config, options: Fields) -> list[list[Model]]:
    """The named model, then the combo's in their order. Without either, all as one tier."""
    name = options.name("model", AUTO)
    tiers = []
    if name != AUTO:
        tiers.append(config.find(name, options, "model"))
    tiers += [[model] for model in combo_models(config, options)]
    return tiers or [config.chat_models]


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
    if not config.providers:
        raise SkillError(NO_PROVIDERS)
    if not config.chat_models:
        raise SkillError("No configured model has the chat capability")
