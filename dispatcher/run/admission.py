"""Decides whether a child may start. No credential is touched before it has."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from opentelemetry.context import Context

from dispatcher.base.cancellation import Cancellation
from dispatcher.base.definition import Definition
from dispatcher.base.errors import Cancelled, Refused
from dispatcher.base.limits import cap_nano
from dispatcher.base.output import OutputSchema
from dispatcher.budget import stops
from dispatcher.budget.account import Account
from dispatcher.budget.ledger import Ask
from dispatcher.capability.claude_code import scope_control
from dispatcher.capability.grants import ANY, Capability
from dispatcher.capability.subset import attenuate, require
from dispatcher.models.bounds import provider_of
from dispatcher.recording.recorder import Author
from dispatcher.recording.tasks import Claim, Key
from dispatcher.run.handoff import resolve_evidence
from dispatcher.run.order import Order, Placement
from dispatcher.run.state import AgentState, ChildState
from dispatcher.run.translation import Translation
from shp_trace.core.redaction import RedactionPolicy


@dataclass(frozen=True, slots=True)
class Applicant:
    """A child that has been asked for, and may yet be refused."""

    parent: AgentState
    definition: Definition
    prompt: str
    order: Order
    placement: Placement
    run_id: str
    cancellation: Cancellation
    span_context: Context

    @property
    def output_schema(self) -> OutputSchema | None:
        return self.order.output_schema or self.definition.output_schema


def admit(child: Applicant) -> ChildState:
    """Check the limits and then the capability, and give the state, or raise the refusal."""
    parent, order, ledger = child.parent, child.order, child.parent.tree.ledger
    names = Translation(parent, built_in_turn=order.invoker is None)
    model = names.model(order.model or child.definition.model)
    capability, refusal = parent.capability, None
    try:
        capability = _capability(child, model, names)
    except Refused as error:
        refusal = error
    ask = Ask(
        child.cancellation,
        None if order.max_usd is None else cap_nano(order.max_usd),
        order.max_iterations,
        order.max_duration_sec,
        order.metered or order.invoker is None,
        child.placement.follows_siblings,
        refusal,
        bool(order.wait),
    )
    account = _account(parent, ask)
    try:
        state = _state(child, account, capability, model)
    except BaseException:
        if account.lent:
            ledger.repay(account, 0, 0, 0)
        ledger.release(account)
        raise
    state.notes = names.notes
    return state


def _account(parent: AgentState, ask: Ask) -> Account:
    ledger = parent.tree.ledger
    if not ask.waits or ask.refusal:
        return ledger.admit(parent.account, ask)

    def gave_up() -> bool:
        return ask.cancellation.is_set() or parent.seconds_left <= 0

    with parent.queue.turn(gave_up):
        return ledger.admit(parent.account, ask)


def _state(
    child: Applicant, account: Account, capability: Capability, model: str | None
) -> ChildState:
    parent, order, placement = child.parent, child.order, child.placement
    redaction = capability.redaction
    if order.invoker is None:
        redaction |= RedactionPolicy(env=[parent.tree.api_key_env])
    state = ChildState(
        tree=parent.tree,
        account=account,
        author=Author(child.run_id, redaction, parent.run_id),
        capability=capability,
        task_owner=child.run_id,
        folder=placement.folder or parent.folder,
        model=model,
        project=placement.project or parent.project,
        target=placement.target or parent.target,
        definition=child.definition,
        order=order,
        placement=placement,
        output_schema=child.output_schema,
        thinking=child.definition.thinking if order.thinking is None else int(order.thinking),
    )
    state.prompt = state.redact(child.prompt)
    state.context = state.redact(order.context) if order.context else {}
    if refs := order.evidence_refs:
        own = parent.messages if isinstance(parent, ChildState) else ()
        visible = placement.visible or order.conversation or own
        state.evidence = state.redact(
            resolve_evidence(refs, visible, parent.run_id, parent.replies)
        )
    if (asked := order.max_iterations) and asked > (given := account.allowance_iterations):
        own_limit = given == parent.tree.ledger.limits.max_child_iterations
        limit = "max_child_iterations" if own_limit else "max_total_iterations"
        state.adjust("max_iterations", asked, given, f"{limit} leaves no more.")
    return state


def _attenuated(child: Applicant, names: Translation) -> Capability:
    order, tree, definition = child.order, child.parent.tree, names.definition(child.definition)
    models, offered = names.models(definition.models), names.models(child.placement.models)
    if offered is not None and ANY not in offered:
        models = offered if models is None or ANY in models else offered & models
    if models != definition.models:
        definition = replace(definition, models=models)
    narrowed, tools = order.capability, None if order.tools is None else names.tools(order.tools)
    if narrowed and tree.mcp_tools:
        narrowed = replace(narrowed, tools=names.tools(narrowed.tools))
    asked = (narrowed, tools, bool(order.allow_delegation))
    known, built_in_turn = frozenset((*tree.functions, *tree.mcp_tools)), order.invoker is None
    capability = attenuate(child.parent.capability, definition, *asked, known, built_in_turn)
    control = scope_control(definition)
    return capability.narrow(control=control) if control else capability


def _capability(child: Applicant, model: str | None, names: Translation) -> Capability:
    order, placement, built_in_turn = child.order, child.placement, child.order.invoker is None
    capability = _attenuated(child, names)
    require(capability, "model", model)
    require(capability, "project", placement.project)
    require(capability, "target", placement.target)
    require(capability, "target", placement.source_target)
    if built_in_turn and not (model and capability.backend):
        lacking = "a backend (--api-base)" if model else "a model (--model, or in its agent file)"
        raise Refused("no_backend", f"With no invoker of your own, a child needs {lacking}.")
    if model and (built_in_turn or (order.metered and order.model)):
        tree = child.parent.tree
        tree.pricing.require(
            Refused, model, provider_of(capability.backend), tree.ledger.clock.now()
        )
    return capability


def claim_task(child: Applicant) -> tuple[Claim, Callable[[], None]]:
    """Give the claim on a child's task, and what ends a wait for another caller's run of it."""
    parent, order, placement, tree = child.parent, child.order, child.placement, child.parent.tree
    assert order.task_id
    project, agent = placement.project or parent.project, placement.agent_id
    key = Key(project or "", tree.principal or "", agent or child.definition.name, order.task_id)
    arguments = [
        *(child.prompt, order.description, order.context or {}, list(order.evidence_refs)),
        *(None if order.tools is None else sorted(order.tools), order.allow_delegation),
        *(order.model, order.thinking, order.max_iterations, order.max_usd),
        *(placement.target, placement.source_target),
        # Only if given, so that a task without one keeps the hash that it was stored under.
        *([order.output_schema.text] if order.output_schema else []),
    ]
    seconds = tree.ledger.limits.max_duration_sec
    give_up = min(parent.account.deadline_ns, tree.ledger.clock.now() + seconds * 10**9)

    def check() -> None:
        if child.cancellation.is_set():
            raise Cancelled("cancelled_before_start", "The wait for this task was cancelled.")
        if tree.ledger.clock.now() >= give_up:
            raise stops.deadline(Refused, seconds)

    return Claim(tree.tasks(), key, parent.task_owner, arguments, order.durable_task), check
