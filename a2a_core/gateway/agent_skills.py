"""The `Gateway`, which puts the skills on an agent."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import partial
from typing import Any, Self

from .. import Agent, Context, Metadata
from ..support.clocks import write_time
from ..support.markdown import table
from .config import NO_PROVIDERS, NO_VERSION, Config, ConfigError, read_file
from .costs import cost_analysis
from .database import Database
from .fusion import fusion
from .health import health_report, provider_discovery
from .ledger import Ledger
from .principals import auth_from_environment
from .quota_report import quota_management
from .router import Router
from .smart_routing import smart_routing

_CARD_PATH = "/.well-known/agent-card.json"
_QUOTAS_IN_MEMORY = (
    "Quotas are counted in memory, so each restart and each worker gets them anew."
    " Pass --db, or ledger= in Python."
)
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
        TypeError: `config` is not a dict.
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
        settings = Config(config or {})
        self._database = Database(ledger)
        self._router = Router(settings, Ledger(self._database, clock), clock)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str], **options: Any) -> Self:
        """A gateway from a TOML file.

        Args:
            path: The file.
            **options: `ledger` and `clock`, as for `Gateway`.

        Raises:
            ConfigError: The file cannot be read or has a mistake. The message names file and key.
            LedgerError: The ledger's file cannot be used.
        """
        try:
            return cls(read_file(path), **options)
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None

    def agent(self, name: str = "LLM gateway", **options: Any) -> Agent:
        """A new agent with the gateway's skills.

        Args:
            name: The agent's name.
            **options: Those of `Agent`. Without `auth`, callers must send `A2A_API_KEY` or
                `OMNIROUTE_API_KEY` as a bearer token, if one of those variables is set.

        Raises:
            ConfigError: One of those variables is empty, or cannot be a token.
        """
        options.setdefault(
            "description", "Routes prompts over model providers, and reports on them."
        )
        if options.get("auth") is None:
            options["auth"] = auth_from_environment()
        agent = Agent(name, **options)
        self.install(agent)
        return agent

    def install(self, agent: Agent) -> None:
        """Add the skills to `agent`. smart-routing becomes its default, unless it has one.

        Raises:
            ValueError: The agent already has a skill with one of their ids.
        """
        has_default = any(skill.default for skill in agent.skills)
        for skill_id, (function, area, example) in _SKILLS.items():
            skill = partial(function, self._router)
            if area == "routing":
                skill = partial(skill, agent.limits.ttl)
            agent.skill(
                skill,
                id=skill_id,
                tags=[area, "llm"],
                examples=[example],
                aliases=["health"] if function is health_report else [],
                default=function is smart_routing and not has_default,
            )
        catalogue = partial(self._list_capabilities, agent)
        agent.skill(
            catalogue, id="list-capabilities", tags=["discovery"], examples=["What can you do?"]
        )

    def decisions(self) -> list[dict[str, Any]]:
        """This process's latest 1000 routing decisions, oldest first, failures included.

        Each has `requestId`, `timestamp`, `taskType`, `comboId`, `providerSelected`, `modelUsed`,
        `score`, `factors`, `fallbacksTriggered`, `success`, `error`, `latencyMs` and `cost`.
        """
        return deepcopy(list(self._router.log.copy()))

    def warnings(self) -> list[str]:
        """The problems that whoever starts the gateway should know of, such as a missing key."""
        providers = self._router.config.providers
        if not providers:
            return [NO_PROVIDERS]
        warnings = []
        for provider in providers:
            if not provider.enabled:
                continue
            if provider.problem:
                warnings.append(f"providers.{provider.id} will be skipped: {provider.problem}")
            if provider.lacks_version:
                warnings.append(f"providers.{provider.id}: {NO_VERSION}")
        quotas = [provider.quotas for provider in providers if not provider.problem]
        quotas += self._router.config.principals.values()
        if any(quotas) and not self._database.is_shared:
            warnings.append(_QUOTAS_IN_MEMORY)
        return warnings

    def _list_capabilities(self, agent: Agent, ctx: Context) -> Iterator[object]:
        """List this agent's skills."""
        config = self._router.config
        skills = agent.skills.listed_for(ctx)
        rows = []
        for skill in skills:
            area = next(iter(skill.tags), None)
            call = f"POST {agent.path or '/'} {skill.id}"
            description = skill.full_description
            rows.append((skill.id, skill.name, "api", area, call, _CARD_PATH, description))
        yield table(
            ("ID", "Name", "Category", "Area", "Endpoints/Commands", "Raw URL", "Description"), rows
        )
        summaries = [skill.summary for skill in skills]
        if any("inputSchema" in entry for entry in summaries):  # OmniRoute has the table alone
            yield {"skills": summaries}
        idle = []
        if all(model.provider.problem for model in config.chat_models):
            idle = [skill for skill in skills if skill.id in ("smart-routing", "fusion")]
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
