//! Every task of a pass, roughly in the order in which they come, and the function that decides each.

use std::sync::Arc;

use super::{
    Decision, Facts, Operation, Stop, apply, approval, compare, conclusion,
    context::{Goal, Unit},
    declaration, delete, departures, dependencies, failure, goal, health, hooks, inherit, intent,
    new_cluster, observe, prune, render, rollout, soak, stages, suspended, uninstall,
};
use crate::{
    manifest::HookPhase,
    plan::{ApprovalScope, DesiredObject, ObjectRef, Plan, Step, Write},
};

pub(super) enum Task {
    /// An operation whose result is not needed.
    Do(Operation),
    /// Stands in for that operation while it is under way.
    Done,
    /// Tasks that start only if those before them succeed. A handler among them sees no earlier stop.
    Group(Vec<Task>),

    // Which revision is the goal.
    Start,
    Inherit(Box<inherit::Inheriting>),
    NoteFirstRollout,
    CheckRequirements(render::Occasion),
    RecordRequirements,
    Render(render::Occasion),
    TakeOver,
    CheckGates,
    AwaitDependency(dependencies::Remaining),
    ChooseGoal(dependencies::Gates),
    CheckApproval(ApprovalScope),
    JoinQueue,
    AwaitTurn(stages::Turn),
    InstallGiven(dependencies::Gates),
    FollowGitOrKeep(dependencies::Gates),
    FollowHeld,
    KeepInForce,
    FindDrift,
    EndFindDrift,

    // What differs.
    Resolve(Arc<Goal>, compare::Purpose),
    SelectToCompare(Box<compare::Job>),
    DryRun(Box<compare::Job>, compare::ToCompare),
    DryRunAgain(Box<compare::Job>),
    PlanWrites(Box<compare::Job>),

    // The rollout.
    RecordRevision(Arc<Goal>, Arc<[DesiredObject]>, Box<Plan>),
    RecordBlanketHolds(Arc<Goal>),
    RollOut(Arc<Goal>, Arc<[DesiredObject]>, Box<Plan>),
    Intend(Vec<Write>),
    MarkLeaving(Arc<Goal>),
    Save,
    Saved,
    CreateNamespace(Box<Step>),
    Apply(apply::Queue),
    TryWrites(Option<Box<apply::Stage>>),
    BeginHook(HookPhase, Box<Write>),
    StartHook(Option<Box<hooks::Starting>>),
    AwaitHook(Box<hooks::Running>),
    FinishPhase(HookPhase, Arc<[DesiredObject]>),
    DeleteHook(ObjectRef),
    PhaseFinished(HookPhase),
    AwaitHealth(Vec<DesiredObject>),
    JudgeHealth(Box<health::Waiting>),
    AllApplied(rollout::Completeness),
    AllHealthy,
    StopAlreadyReported,
    EndRollout(rollout::Ending),
    ReachWave(i32),
    AwaitOthers(Arc<Goal>, usize),
    WatchSoak(Arc<[DesiredObject]>),

    // After a failure.
    EndFailureHooks(Box<failure::Failed>),
    AfterFailure(rollout::Ending),
    RepairUnreached(Arc<Goal>),
    SelectDrifted(Box<compare::Job>),

    // The prune.
    Prune(Arc<Goal>, prune::Selection),
    PruneCluster(prune::OnCluster),
    JudgeStale(prune::OnCluster),
    Remove(Option<Box<delete::Removing>>),
    JudgeAgain(Option<Box<delete::Removing>>),
    AwaitDeletion(Option<Box<delete::Removing>>),
    PruneContainers(Arc<prune::Context>, Vec<ObjectRef>),
    JudgeContainers(Arc<prune::Context>, Vec<ObjectRef>),
    EndPruneCluster(prune::OnCluster),
    RecordApprovableWaits(departures::Clusters),

    // The uninstall.
    UninstallAfterParent,
    Uninstall,
    RecordRemoval(Arc<Goal>),
    AwaitSuccessors(Arc<Goal>),
    CheckSuccessors(Arc<Goal>),
    CheckUsers(Arc<Goal>),
    ChooseDeleteHooks(Arc<Goal>),
    PruneBetweenHooks(uninstall::Goals),
    RunPostDeleteHooks(uninstall::Goals),
    CloseRecord,
    RecordRemoved,

    // The end of the pass.
    Conclude,
    Report,
    Publish,
    Finish,
}

impl Task {
    pub fn of(operation: impl Into<Operation>) -> Self {
        Self::Do(operation.into())
    }

    /// Whether this task runs though one before it has stopped. It finds the reason in `Facts::stop`.
    pub fn handles(&self, stop: &Stop) -> bool {
        match self {
            Self::Conclude | Self::Report | Self::Finish => true,
            Self::EndFailureHooks(_) => !matches!(stop, Stop::Interrupted),
            Self::EndRollout(_) => matches!(stop, Stop::Failed(_) | Stop::AlreadyReported),
            Self::RecordRequirements | Self::EndFindDrift | Self::EndPruneCluster(_) => {
                matches!(stop, Stop::Failed(_))
            }
            _ => false,
        }
    }

    pub fn decide(&mut self, unit: &mut Unit, facts: &mut Facts) -> Decision {
        match self {
            Self::Do(_) | Self::Done => Ok(Vec::new()),
            Self::Group(tasks) => Ok(std::mem::take(tasks)),

            Self::Start => declaration::start(unit, facts),
            Self::Inherit(inheriting) => inherit::copy_next(unit, facts, inheriting),
            Self::NoteFirstRollout => new_cluster::note_first_rollout(unit, facts),
            Self::CheckRequirements(occasion) => render::check_requirements(unit, facts, *occasion),
            Self::RecordRequirements => render::record_requirements(unit, facts),
            Self::Render(occasion) => render::render(unit, facts, *occasion),
            Self::TakeOver => super::takeover::take_over(unit, facts),
            Self::CheckGates => goal::check_gates(unit),
            Self::AwaitDependency(remaining) => dependencies::await_next(unit, facts, remaining),
            Self::ChooseGoal(gates) => goal::choose(unit, gates),
            Self::CheckApproval(scope) => approval::check(unit, facts, *scope),
            Self::JoinQueue => stages::join_queue(unit, facts),
            Self::AwaitTurn(turn) => stages::await_turn(unit, facts, *turn),
            Self::InstallGiven(gates) => new_cluster::install_given(unit, facts, gates),
            Self::FollowGitOrKeep(gates) => goal::follow_git_or_keep(unit, gates),
            Self::FollowHeld => approval::follow_held(unit),
            Self::KeepInForce => goal::keep_in_force(unit),
            Self::FindDrift => suspended::find_drift(unit),
            Self::EndFindDrift => suspended::end(unit, facts),

            Self::Resolve(goal, purpose) => observe::resolve(unit, facts, goal, *purpose),
            Self::SelectToCompare(job) => observe::select_to_compare(unit, job),
            Self::DryRun(job, to_compare) => compare::dry_run(unit, facts, job, to_compare),
            Self::DryRunAgain(job) => compare::dry_run_again(unit, facts, job),
            Self::PlanWrites(job) => compare::plan_writes(unit, facts, job),

            Self::RecordRevision(goal, objects, plan) => intent::record(unit, facts, goal, objects, plan),
            Self::RecordBlanketHolds(goal) => departures::record_blanket_holds(unit, facts, goal),
            Self::RollOut(goal, objects, plan) => rollout::roll_out(unit, goal, objects, plan),
            Self::Intend(writes) => intent::intend_and_save(unit, writes),
            Self::MarkLeaving(goal) => departures::mark_all_leaving(unit, goal),
            Self::Save => intent::save(unit),
            Self::Saved => intent::saved(unit),
            Self::CreateNamespace(step) => apply::create_namespace(unit, facts, step),
            Self::Apply(queue) => apply::next_stage(unit, queue),
            Self::TryWrites(stage) => apply::try_writes(unit, facts, stage),
            Self::BeginHook(phase, hook) => hooks::begin(unit, *phase, hook),
            Self::StartHook(starting) => hooks::start(unit, facts, starting),
            Self::AwaitHook(running) => hooks::await_end(unit, facts, running),
            Self::FinishPhase(phase, objects) => hooks::finish_phase(unit, *phase, objects),
            Self::DeleteHook(object_ref) => hooks::delete(unit, facts, object_ref),
            Self::PhaseFinished(phase) => hooks::record_finished(unit, *phase),
            Self::AwaitHealth(objects) => health::begin(unit, objects),
            Self::JudgeHealth(waiting) => health::judge(unit, facts, waiting),
            Self::AllApplied(completeness) => rollout::record_applied(unit, *completeness),
            Self::AllHealthy => rollout::record_healthy(unit),
            Self::StopAlreadyReported => Err(Stop::AlreadyReported.into()),
            Self::EndRollout(ending) => rollout::end(unit, facts, ending),
            Self::ReachWave(wave) => super::tree::reach_wave(unit, *wave),
            Self::AwaitOthers(goal, index) => super::tree::await_others(unit, facts, goal, *index),
            Self::WatchSoak(objects) => soak::watch(unit, facts, objects),

            Self::EndFailureHooks(failed) => failure::end_hooks(unit, facts, failed),
            Self::AfterFailure(ending) => failure::after(unit, ending),
            Self::RepairUnreached(goal) => failure::repair_unreached(unit, facts, goal),
            Self::SelectDrifted(job) => failure::select_drifted(unit, job),

            Self::Prune(goal, selection) => prune::begin(unit, goal, selection),
            Self::PruneCluster(on_cluster) => prune::await_next_owners(unit, facts, on_cluster),
            Self::JudgeStale(on_cluster) => prune::judge(unit, facts, on_cluster),
            Self::Remove(removing) => delete::remove(unit, facts, removing),
            Self::JudgeAgain(removing) => delete::judge_again(unit, facts, removing),
            Self::AwaitDeletion(removing) => delete::await_deletion(unit, facts, removing),
            Self::PruneContainers(context, containers) => {
                prune::await_contents(unit, facts, context, containers)
            }
            Self::JudgeContainers(context, containers) => {
                prune::judge_containers(unit, facts, context, containers)
            }
            Self::EndPruneCluster(on_cluster) => prune::end_cluster(unit, facts, on_cluster),
            Self::RecordApprovableWaits(clusters) => {
                departures::record_approvable_waits(unit, facts, clusters)
            }

            Self::UninstallAfterParent => super::tree::uninstall_after_parent(unit, facts),
            Self::Uninstall => uninstall::begin(unit),
            Self::RecordRemoval(nothing) => uninstall::record_removal(unit, facts, nothing),
            Self::AwaitSuccessors(nothing) => uninstall::await_successors(unit, facts, nothing),
            Self::CheckSuccessors(nothing) => uninstall::check_successors(unit, facts, nothing),
            Self::CheckUsers(nothing) => uninstall::check_users(unit, facts, nothing),
            Self::ChooseDeleteHooks(nothing) => uninstall::choose_delete_hooks(unit, facts, nothing),
            Self::PruneBetweenHooks(goals) => uninstall::prune_between_hooks(unit, goals),
            Self::RunPostDeleteHooks(goals) => uninstall::run_post_delete_hooks(unit, goals),
            Self::CloseRecord => uninstall::close_record(unit),
            Self::RecordRemoved => uninstall::record_removed(unit),

            Self::Conclude => conclusion::conclude(unit, facts),
            Self::Report => conclusion::report(unit, facts),
            Self::Publish => conclusion::publish(unit, facts),
            Self::Finish => conclusion::finish(unit),
        }
    }
}
