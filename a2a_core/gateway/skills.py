"""The `Gateway`, which puts the skills on an agent."""

from __future__ import annotations

import os
import time
import tomllib
from collections.abc import Callable, Mapping
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any, Self

from .. import Agent, Context, Metadata
from ..dialects.card import CARD_PATHS
from ..dialects.fields import write_time
from ..skills.registry import CATALOGUE
from ..support.markdown import table
from .config import NO_PROVIDERS, Config, ConfigError
from .costs import cost_analysis
from .database import Database
from .fusion import fusion
from .ledger import Ledger
from .reports import Report, health_report, provider_discovery, quota_management
from .routing import Router
from .smart_routing import smart_routing

_SKILLS: dict[str, tuple[Callable[..., Any], str, str]] = {  # the function, its area and an example
    "smart-routing": (smart_routing, "routing", "Write a haiku about latency"),
    "fusion": (fusion, "routing", "Which sorting algorithm suits nearly sorted data?"),
    "quota-management": (quota_management, "quota", "Which provider has the most quota left?"),
    "provider-discovery": (provider_discovery, "providers", "Which providers are local?"),
    "cost-analysis": (cost_analysis, "cost", "What did we spend this week?"),
    "health-report": (health_report, "health", "Is everything working?"),
}


class Gateway:
    """Skills that route prompts over model providers, and report on them.

    Args:
        config: A dict in the shape of the TOML file.
        ledger: A SQLite file for usage. Without it, that is kept in memory.
        clock: The time in seconds, for tests.

    Raises:
        ConfigError: `config` has a mistake.
        LedgerError: The file cannot be used.
    """

    def __init__(
        self,
        config: Mapping[str, Any] | None = None,
        *,
        ledger: str | os.PathLike[str] | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        if not isinstance(config, Mapping | None):
            raise TypeError("config must be a dict; to read a file, use Gateway.from_file")
        self._router = Router(Config(config or {}), Ledger(Database(ledger), clock), clock)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A gateway from a TOML file. Raises `ConfigError`, which names the file and the key."""
        try:
            return cls(tomllib.loads(Path(path).read_text("utf-8-sig")), **options)
        except OSError as error:
            raise ConfigError(f"{path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{path}: a TOML file must be saved as UTF-8") from None
        except (tomllib.TOMLDecodeError, ConfigError) as error:
            raise ConfigError(f"{path}: {error}") from None

    def agent(self, name: str = "LLM gateway", **options: Any) -> Agent:
        """A new agent with the gateway's skills. The options are those of `Agent`."""
        agent = Agent(
            name,
            **{
                "description": "Routes prompts over model providers, and reports on them.",
                **options,
            },
        )
        self.install(agent)
        return agent

    def install(self, agent: Agent) -> None:
        """Add the skills to an agent. smart-routing becomes its default, unless it has one."""
        has_default = any(skill.default for skill in agent.skills)
        for skill_id, (function, area, example) in _SKILLS.items():
            agent.skill(
                partial(function, self._router),
                id=skill_id,
                tags=[area, "llm"],
                examples=[example],
                aliases=["health"] if function is health_report else [],
                default=function is smart_routing and not has_default,
            )
        catalogue = partial(self._list_capabilities, agent)
        agent.skill(catalogue, id=CATALOGUE, tags=["discovery"], examples=["What can you do?"])

    def decisions(self) -> list[dict[str, Any]]:
        """This process's latest routing decisions, oldest first."""
        return deepcopy(list(self._router.log.copy()))

    def warnings(self) -> list[str]:
        """What whoever starts the gateway should know."""
        providers = self._router.config.providers
        skipped = [
            f"providers.{p.id} will be skipped: {p.problem}"
            for p in providers
            if p.enabled and p.problem
        ]
        return skipped if providers else [NO_PROVIDERS]

    def _list_capabilities(self, agent: Agent, ctx: Context) -> Report:
        """List this agent's skills."""
        config, skills = self._router.config, list(agent.skills)
        call, card = f"POST {agent.path or '/'}", CARD_PATHS[0]
        rows = [
            (s.id, s.name, "api", next(iter(s.tags), None), f"{call} {s.id}", card, s.description)
            for s in skills
        ]
        yield table(
            ("ID", "Name", "Category", "Area", "Endpoints/Commands", "Raw URL", "Description"), rows
        )
        can_route = any(not model.provider.problem for model in config.chat_models)
        idle = (
            []
            if can_route
            else [skill for skill in skills if skill.id in ("smart-routing", "fusion")]
        )
        yield Metadata(
            coverage={
                "api": {"have": len(skills) - len(idle), "total": len(skills)},
                "cli": {"have": 0, "total": 0},
                "config": {
                    "have": sum(not p.problem for p in config.providers),
                    "total": len(config.providers),
                },
            },
            totalSkills=len(skills),
            generatedAt=write_time(self._router.clock()),
            source="agent-skills-catalog",
        )
