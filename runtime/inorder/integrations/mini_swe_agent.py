"""mini-swe-agent's local environment, with commands drafted and run early."""

import functools
import os
import shlex
import subprocess
from typing import Any

from minisweagent.environments.local import LocalEnvironment, LocalEnvironmentConfig

from inorder._api.shell import Shell
from inorder._drafting.history import HistoryDrafter

__all__ = ["Environment"]


class _Config(LocalEnvironmentConfig):
    log: str | None = None
    """Where to append the log for `inorder report`."""
    recordings: list[str] = []  # noqa: RUF012 (pydantic copies it)
    """Earlier trajectories for the drafter to learn from."""


class Environment(LocalEnvironment):
    """Select it with `environment_class: inorder.integrations.mini_swe_agent.Environment`."""

    config: _Config

    def __init__(self, **settings: Any) -> None:
        super().__init__(config_class=_Config, **settings)
        drafter = HistoryDrafter(self.config.recordings)
        self._shell = Shell(self.config.cwd or os.getcwd(), drafter, log=self.config.log)
        self._shell._executor._engine.wrap_commands(functools.partial(_as_local, self.config))

    def execute(
        self, action: dict[str, Any], cwd: str = "", *, timeout: int | None = None
    ) -> dict[str, Any]:
        command, timeout = action.get("command", ""), timeout or self.config.timeout
        folder = os.path.abspath(cwd or self.config.cwd or os.getcwd())
        if not os.path.isdir(folder):
            return super().execute(action, cwd, timeout=timeout)  # It words the error its own way.
        env = self.config.env | ({"BASH_ENV": ""} if _startup_file(self.config) else {})
        try:
            result = self._shell.run(command, folder, env, timeout)
        except Exception as error:
            return _failure("", error)
        # The local environment reads its pipe as text, with universal newlines.
        text = result.stdout.decode(errors="replace").replace("\r\n", "\n").replace("\r", "\n")
        if result.timed_out:
            return _failure(text, subprocess.TimeoutExpired(command, timeout))
        output = {"output": text, "returncode": result.exit_code, "exception_info": ""}
        self._check_finished(output)
        return output

    def cleanup(self) -> None:
        """End the early runs and remove their scratch folders. It also happens at exit."""
        self._shell.close()


def _startup_file(config: _Config) -> str:
    """The bash that starts /bin/sh must not source this, but a bash within the command must."""
    return config.env.get("BASH_ENV", os.environ.get("BASH_ENV", ""))


def _as_local(config: _Config, command: str) -> str:
    """The local environment uses /bin/sh, which need not be bash, and merges the streams."""
    restore = f"BASH_ENV={shlex.quote(file)}; " if (file := _startup_file(config)) else ""
    return f"{restore}exec /bin/sh -c {shlex.quote(command)} 2>&1"


def _failure(output: str, error: Exception) -> dict[str, Any]:
    return {
        "output": output,
        "returncode": -1,
        "exception_info": f"An error occurred while executing the command: {error}",
        "extra": {"exception_type": type(error).__name__, "exception": str(error)},
    }
