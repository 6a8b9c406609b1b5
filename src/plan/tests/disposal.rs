use std::sync::Arc;

use serde_json::{Value, json};

use crate::{
    config::ReleaseId,
    manifest::{Digest, GroupKind, Live, ObjectId, Owner, PruneMarker},
    plan::*,
};

fn owner(instance: &str, repository: &str, release: &str) -> Owner {
    let release = ReleaseId { repository: repository.parse().unwrap(), name: release.parse().unwrap() };
    Owner { instance: instance.parse().unwrap(), release }
}

fn us() -> Owner {
    owner("moorline", "deploy", "shop")
}

fn stale_of(owner: &Owner, kind: &str) -> Stale {
    let id = ObjectId::new(GroupKind::new("", kind), (kind != "Namespace").then_some("home"), "home");
    let standing = Standing::Leaving;
    Stale {
        place: Place { cluster: None, id },
        entry: Entry {
            api_version: "v1".into(),
            standing,
            prune: PruneMarker::Unset,
            wave: 0,
            decrypted: false,
            created_by: None,
        },
        live: Some(Live(json!({"metadata": {"uid": "1", "labels": Value::from_iter(owner.labels())}}))),
        claims: Some(Vec::new()),
        contents: Contents::default(),
        aliased: false,
        from_crds_folder: false,
    }
}

fn stale(kind: &str) -> Stale {
    stale_of(&us(), kind)
}

fn marked(kind: &str, in_git: PruneMarker, live: &str) -> Stale {
    let mut stale = stale(kind);
    stale.entry.prune = in_git;
    stale.live.as_mut().unwrap().0["metadata"]["annotations"]["moorline.dev/prune"] = live.into();
    stale
}

#[derive(Default)]
struct Setting {
    neighbours: Neighbours,
    holds: Holds,
    approves_all: bool,
    wholesale: Option<HoldReason>,
}

impl Setting {
    fn approving() -> Self {
        Self { approves_all: true, ..Self::default() }
    }

    /// The volume claim was held, and answered.
    fn answered(uid: &str, approval: Approval) -> Self {
        let (subject, approval) = (Some(Digest::of(uid)), Some(approval));
        let hold = Hold { api_version: "v1".into(), reason: HoldReason::Volume, subject, approval };
        Self { holds: [(stale(CLAIM).place, hold)].into(), ..Self::default() }
    }

    fn judge(&self, stale: &[Stale]) -> Vec<&'static str> {
        let policy = PrunePolicy {
            owner: &us(),
            claim: &Claim::default(),
            neighbours: &self.neighbours,
            inventory: &Inventory::default(),
            served: &|_| true,
            holds: &self.holds,
            approves_all: self.approves_all,
            keeps_all: false,
            cause: PruneCause::Revision,
            has_chart: false,
            wholesale: self.wholesale.clone(),
            preview: false,
        };
        let word = |disposal| match disposal {
            Disposal::Forget => "forget",
            Disposal::Wait(_) => "wait",
            Disposal::Keep | Disposal::LeaveHook => "keep",
            Disposal::RetainHook => "retain",
            Disposal::Bequeath(_) => "bequeath",
            Disposal::Hold(_) => "hold",
            Disposal::Delete => "delete",
        };
        dispose(&policy, stale).into_iter().map(word).collect()
    }
}

const CLAIM: &str = "PersistentVolumeClaim";

#[test]
fn all_three_labels_must_be_ours() {
    let owners = [
        us(),
        owner("other", "deploy", "shop"),
        owner("moorline", "other", "shop"),
        owner("moorline", "deploy", "other"),
    ];
    let stale = owners.map(|owner| stale_of(&owner, "ConfigMap"));
    assert_eq!(Setting::approving().judge(&stale), ["delete", "forget", "forget", "forget"]);
}

#[test]
fn a_keep_marker_on_either_side_beats_prune_always_and_an_approval() {
    let stale = [
        marked(CLAIM, PruneMarker::Never, "always"),
        marked(CLAIM, PruneMarker::Always, "never"),
        marked(CLAIM, PruneMarker::Unset, "nevre"),
    ];
    assert_eq!(Setting::approving().judge(&stale), ["keep"; 3]);
}

#[test]
fn prune_always_lifts_the_hold_on_data_but_not_one_on_the_whole_change() {
    let stale = [marked(CLAIM, PruneMarker::Always, "always")];
    assert_eq!(Setting::default().judge(&stale), ["delete"]);
    let wholesale = Some(HoldReason::RendersNothing);
    assert_eq!(Setting { wholesale, ..Setting::default() }.judge(&stale), ["hold"]);
}

#[test]
fn no_approval_deletes_while_what_a_release_wants_is_unknown() {
    let mut setting = Setting::approving();
    setting.neighbours.unknown = Some("release broken".to_owned());
    assert_eq!(setting.judge(&[stale("ConfigMap")]), ["wait"]);
}

#[test]
fn a_frozen_release_wants_what_it_has_but_not_what_has_left_it() {
    for (standing, expected) in [(Standing::Intended, "wait"), (Standing::Leaving, "delete")] {
        let Stale { place, entry, .. } = stale("ConfigMap");
        let inventory = Arc::new(Inventory::from_buckets([(place, Entry { standing, ..entry })]));
        let name = "other".parse().unwrap();
        let mut setting = Setting::default();
        let other = Neighbour { name, claim: None, frozen: true, keeps_all: false, inventory };
        setting.neighbours.others.push(other.into());
        assert_eq!(setting.judge(&[stale("ConfigMap")]), [expected]);
    }
}

#[test]
fn an_approval_is_for_one_object_and_not_for_its_name() {
    assert_eq!(Setting::answered("1", Approval::Proceed).judge(&[stale(CLAIM)]), ["delete"]);
    assert_eq!(Setting::answered("2", Approval::Proceed).judge(&[stale(CLAIM)]), ["hold"]);
}

#[test]
fn secrets_wait_with_data_that_is_held_or_kept_by_approval() {
    let stale = ["Secret", CLAIM, "ConfigMap"].map(stale);
    assert_eq!(Setting::default().judge(&stale), ["hold", "hold", "delete"]);
    assert_eq!(Setting::answered("1", Approval::Keep).judge(&stale), ["hold", "keep", "delete"]);
    assert_eq!(Setting::answered("1", Approval::Proceed).judge(&stale), ["delete"; 3]);
}

#[test]
fn an_approved_namespace_goes_only_with_what_is_nobodys_or_goes_anyway() {
    for (owner, marker, expected) in [
        (None, PruneMarker::Unset, "delete"),
        (None, PruneMarker::Never, "hold"),
        (Some(us()), PruneMarker::Unset, "hold"),
        (Some(owner("other", "other", "other")), PruneMarker::Unset, "hold"),
    ] {
        let mut namespace = stale("Namespace");
        namespace.contents.objects.push((stale("ConfigMap").place.id, owner, marker));
        assert_eq!(Setting::approving().judge(&[namespace]), [expected]);
    }
    let mut namespace = stale("Namespace");
    namespace.contents.objects.push((stale("ConfigMap").place.id, Some(us()), PruneMarker::Unset));
    assert_eq!(Setting::approving().judge(&[namespace, stale("ConfigMap")]), ["delete"; 2]);
}

#[test]
fn a_mass_delete_is_more_than_ten_and_more_than_half() {
    let cases = [(10, 10), (11, 22), (11, 21)];
    assert_eq!(cases.map(|(stale, total)| is_mass_delete(stale, total)), [false, false, true]);
}
