//! Splitting a collection so that changing one member changes one bucket.

use crate::manifest::{Digest, Hasher, ObjectId};

const MAX_MEMBERS: usize = 200;
const MAX_BYTES: usize = 512 * 1024;

pub struct Member<T> {
    /// Decides the bucket, and so must not depend on the content.
    pub key: Digest,
    pub content: Digest,
    pub bytes: usize,
    pub value: T,
}

pub struct Bucket<T> {
    /// A digest of the members' content, so a bucket that already exists need not be written again.
    pub id: Digest,
    pub values: Vec<T>,
}

pub fn key_of(id: &ObjectId) -> Digest {
    Hasher::default()
        .add(&*id.kind.kind)
        .add(id.namespace.as_deref().unwrap_or_default())
        .add(&*id.name)
        .finish()
}

pub fn split<T>(members: Vec<Member<T>>) -> Vec<Bucket<T>> {
    let mut buckets = Vec::new();
    halve(members, 0, &mut buckets);
    buckets
}

fn halve<T>(members: Vec<Member<T>>, bit: usize, buckets: &mut Vec<Bucket<T>>) {
    let bytes: usize = members.iter().map(|member| member.bytes).sum();
    if members.len() > 1 && (members.len() > MAX_MEMBERS || bytes > MAX_BYTES) && bit < 64 {
        let (ones, zeros) =
            members.into_iter().partition(|member| (member.key.as_ref()[bit / 8] >> (bit % 8)) & 1 == 1);
        halve(zeros, bit + 1, buckets);
        halve(ones, bit + 1, buckets);
    } else if !members.is_empty() {
        let mut hasher = Hasher::default();
        for member in &members {
            hasher.add(member.content);
        }
        buckets.push(Bucket {
            id: hasher.finish(),
            values: members.into_iter().map(|member| member.value).collect(),
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(changed: Option<u32>) -> Vec<Digest> {
        let member = |n: u32| Member {
            key: Digest::of(n.to_le_bytes()),
            content: Digest::of(format!("{n} {}", changed == Some(n))),
            bytes: 100,
            value: n,
        };
        split((0..5000).map(member).collect()).iter().map(|bucket| bucket.id).collect()
    }

    #[test]
    fn changing_one_member_changes_one_bucket() {
        let (before, after) = (ids(None), ids(Some(77)));
        assert!(before.len() >= 5000 / MAX_MEMBERS);
        assert_eq!(after.iter().filter(|id| !before.contains(id)).count(), 1);
    }
}
