"""The arguments of `invoke_agent`. Their names, types and constraints are a contract."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, field_validator, model_validator
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue

from dispatcher.hosts.config import AGENT_ID, UUID
from dispatcher.run.order import MAX_TASK_ID_CHARS, TASK_ID

Uuid = Annotated[str, Field(pattern=UUID, json_schema_extra={"format": "uuid"})]
_ID_FOR = {"environment": "target_environment_id", "preview_branch": "target_branch_id"}


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, use_attribute_docstrings=True)

    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        """Models fill the arguments that they do not mean to use with null."""
        if not isinstance(given, dict):
            return given
        return {name: value for name, value in given.items() if value is not None}


class EvidenceRef(_Strict):
    id: str | None = None
    run_id: str | None = None
    """From an earlier reply of this tool. The child gets that reply."""
    message_id: str | None = None
    """One of your messages: task, or step_1 for your first reply, and so on."""
    tool_call_id: str | None = None
    """One of your own earlier tool calls. The child gets its result."""
    result_path: str | None = None
    """A place in that result, such as $.rows[0].name."""
    label: str | None = None
    summary: str | None = None


class Arguments(_Strict):
    prompt: str
    """The child's task."""
    description: str | None = None
    """A short label for reports."""
    agent_id: Annotated[str, Field(pattern=AGENT_ID)] | None = None
    """An exact id from list_agents. Default: an agent like you."""
    context: dict[str, Any] = {}
    """Facts for the child, handed over as JSON."""
    evidence_refs: list[EvidenceRef] = []
    """Pointers to sources of truth."""
    context_mode: Literal["continue", "fresh"] = "continue"
    """continue: the child also sees your conversation. fresh: only what you hand it here."""
    task_id: (
        Annotated[str, Field(min_length=1, max_length=MAX_TASK_ID_CHARS, pattern=f"^{TASK_ID}$")]
        | None
    ) = None
    """Names the work. The same id again gives the first result, and runs nothing."""
    idempotency_scope: Literal["durable_task"] | None = None
    """With task_id: a repeat with other arguments is refused."""
    allow_delegation: bool = False
    """Lets the child call invoke_agent."""
    tools: list[Annotated[str, Field(min_length=1)]] | None = None
    """The child's exact tools, from among yours. Absent: all of yours. []: none."""
    model: str | None = None
    """A model that the agent allows."""
    thinking: Literal[False] | Annotated[int, Field(ge=1)] | None = None
    """false, or a budget of reasoning tokens."""
    max_steps: Annotated[int, Field(ge=1)] | None = None
    """The most model requests that the child may make."""
    output_schema: dict[str, Any] | None = None
    """A JSON Schema that the answer must fit. The reply then has its value, as output."""
    project_id: Uuid | None = None
    """Another project from list_agents. Default: yours."""
    runtime_target_kind: Literal["main_branch", "environment", "preview_branch"] | None = None
    """The target in which the child works. Absent: where you do."""
    target_environment_id: Uuid | None = None
    """Required when either target kind is environment, and only then."""
    target_branch_id: Uuid | None = None
    """Required when either target kind is preview_branch, and only then."""
    source_target_kind: (
        Literal["project", "main_branch", "environment", "preview_branch"] | None
    ) = None
    """The target from which the agent's definition is read."""

    @field_validator("thinking", mode="before")
    @classmethod
    def _false_or_a_budget(cls, given: Any) -> Any:
        if given is not False and (type(given) is not int or given < 1):
            raise ValueError("give false, or a whole number from 1")
        return given

    @model_validator(mode="after")
    def _fit_together(self) -> Self:
        if self.idempotency_scope and not self.task_id:
            raise ValueError("idempotency_scope needs task_id")
        for kind, name in _ID_FOR.items():
            needed = kind in (self.runtime_target_kind, self.source_target_kind)
            if needed != (getattr(self, name) is not None):
                raise ValueError(f"{name} is required when a target kind is {kind}, and only then")
        return self

    def target(self, kind: str) -> str:
        """Name a target within its project."""
        return f"{kind}/{getattr(self, _ID_FOR[kind]).lower()}" if kind in _ID_FOR else kind


class _Plain(GenerateJsonSchema):
    """No titles and no nulls: they cost tokens, and the contract has neither."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def nullable_schema(self, schema: Any) -> JsonSchemaValue:
        return self.generate_inner(schema["schema"])

    def default_schema(self, schema: Any) -> JsonSchemaValue:
        if schema["default"] in (None, []):
            return self.generate_inner(schema["schema"])
        return super().default_schema(schema)


def parameters() -> dict[str, Any]:
    """Give the JSON schema, with no reference in it, which some servers cannot follow."""
    schema = Arguments.model_json_schema(schema_generator=_Plain)
    item = schema.pop("$defs")["EvidenceRef"]
    schema["properties"]["evidence_refs"]["items"] = item
    del schema["title"], item["title"]
    return schema
