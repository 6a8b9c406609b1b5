//! Whether a release's first revision runs its hooks, given what the old tool has deployed.

use super::simulation::{Clusters, config_map, name, object_ref, owner};
use crate::plan::{Comparison, DesiredObject, Takeover, tool_rules::has_deployed};

#[derive(Clone, Copy, PartialEq)]
enum Deployed {
    Alike,
    Otherwise,
    Not,
}

fn skips(takeover: Takeover, objects: &[Deployed]) -> bool {
    let compared = |deployed: &Deployed| {
        let (object, mut clusters, owner) =
            (config_map("settings", 1), Clusters::default(), owner(&name("shop")));
        let desired = DesiredObject { object_ref: object_ref(&None, &object), object };
        if *deployed != Deployed::Not {
            clusters.apply(&desired, &owner);
        }
        let differs_at_most_in_metadata = *deployed == Deployed::Alike;
        let comparison = Comparison { differs_at_most_in_metadata, ..clusters.dry_run(&desired, &owner) };
        (desired, comparison)
    };
    has_deployed(takeover, objects.iter().map(compared).collect::<Vec<_>>().iter())
}

#[test]
fn without_helms_record_any_change_runs_the_hooks() {
    assert!(skips(Takeover::Possible, &[Deployed::Alike]));
    for objects in [&[Deployed::Alike, Deployed::Otherwise][..], &[Deployed::Alike, Deployed::Not], &[]] {
        assert!(!skips(Takeover::Possible, objects));
    }
    assert!(!skips(Takeover::No, &[Deployed::Alike]));
}

#[test]
fn helms_record_counts_only_while_its_objects_are_there() {
    assert!(skips(Takeover::AsRecorded, &[Deployed::Alike, Deployed::Otherwise, Deployed::Not]));
    assert!(!skips(Takeover::AsRecorded, &[Deployed::Alike, Deployed::Not, Deployed::Not]));
}
