//! What stores keep in a bucket beside their blocks. See "Records in a bucket" in `docs/formats.md`.
//!
//! All of it lies in one folder among the blocks' folders. Thanos, Cortex and Mimir pass over it, since its name is no
//! ULID.

use super::client::{BucketClient, key};
use super::layout::{BlockLabels, BlockSet, Identity};
use super::meta::block_id;
use anyhow::{Result, bail};
use bytes::Bytes;
use object_store::path::Path as Key;
use std::collections::BTreeMap;
use tenantstore_chunks::TimeRange;
use tenantstore_engine::{DeletionName, LabelSet, Ulid};

const RECORDS_DIR: &str = "tenantstore";
const OWNERS_DIR: &str = "owners";
const DELETIONS_DIR: &str = "deletions";
const LATER_DIR: &str = "later";
const LANES_DIR: &str = "lanes";
/// Stands for a manifest without a namespace. Such a record keeps no other store out, because the same store may be
/// given one later.
const NO_NAMESPACE: &str = "_";
/// Bounds the records that hold JSON.
pub(super) const MAX_JSON_BYTES: u64 = 16 << 20;

/// The records of one tenant, as a store with some external labels sees them.
pub(super) struct Records<'a> {
    pub(super) client: &'a BucketClient,
    pub(super) block_set: &'a BlockSet,
    pub(super) external: &'a LabelSet,
    root: Key,
}

/// A listed object.
pub(super) struct Object {
    pub(super) key: Key,
    pub(super) size: u64,
}

pub(super) struct Deletion {
    pub(super) name: DeletionName,
    /// The store that deleted.
    pub(super) identity: Identity,
    pub(super) object: Object,
}

/// A store of the same tenant that has other external labels.
pub(super) struct Neighbour {
    pub(super) external: LabelSet,
    pub(super) is_of_other_namespace: bool,
}

impl<'a> Records<'a> {
    pub(super) fn new(client: &'a BucketClient, block_set: &'a BlockSet, external: &'a LabelSet) -> Self {
        Self { client, block_set, external, root: key(&key(&block_set.folder, RECORDS_DIR), &block_set.tenant) }
    }

    /// The name of the folder of the stores that have these external labels.
    fn home(&self) -> String {
        format!("{:032x}", self.external.digest())
    }

    fn owners(&self, home: &str) -> Key {
        key(&key(&self.root, home), OWNERS_DIR)
    }

    /// Fails if a store of another namespace has the same tenant and external labels here. Otherwise returns whether
    /// this one is recorded.
    pub(super) fn check_owner(&self, namespace: Option<&str>) -> Result<bool> {
        let (folder, own) = (self.owners(&self.home()), owner_name(namespace));
        let owners = self.client.files(&folder)?;
        if let Some(other) = owners.keys().find(|owner| ![&*own, NO_NAMESPACE].contains(&owner.as_str())) {
            bail!(
                "the blocks of tenant {} there belong to a store in namespace {other}; give this store its own prefix \
                 or tenant. If it is that store, set metadata.namespace to {other}. If it replaces that store, remove \
                 {folder}/{other} from the bucket",
                self.block_set.tenant
            );
        }
        Ok(owners.contains_key(&own))
    }

    /// Makes this store the owner of its labels, unless another is. Not every server has conditional writes, so it
    /// writes its name and then looks for others: of two that start at once, at least one sees the other.
    pub(super) fn claim(&self, namespace: Option<&str>) -> Result<()> {
        if self.check_owner(namespace)? {
            return Ok(());
        }
        let own = self.owners(&self.home()).join(namespace.unwrap_or(NO_NAMESPACE));
        self.client.put(&own, &serde_json::to_vec(&BTreeMap::from_iter(self.external.iter()))?.into())?;
        self.check_owner(namespace).map(drop).inspect_err(|_| drop(self.client.remove(&own)))
    }

    pub(super) fn neighbours(&self, namespace: Option<&str>) -> Result<Vec<Neighbour>> {
        let mut neighbours = Vec::new();
        for home in self.client.folders(&self.root)?.into_iter().filter(|home| *home != self.home()) {
            let folder = self.owners(&home);
            for (owner, size) in self.client.files(&folder)?.into_iter().filter(|(_, size)| *size <= MAX_JSON_BYTES) {
                let text = self.client.read(&Key::parse(format!("{folder}/{owner}"))?, size)?;
                neighbours.extend(serde_json::from_slice::<BlockLabels>(&text).ok().map(|labels| Neighbour {
                    external: labels.into_iter().collect(),
                    is_of_other_namespace: namespace.is_some()
                        && owner != NO_NAMESPACE
                        && owner != owner_name(namespace),
                }));
            }
        }
        Ok(neighbours)
    }

    /// The folder of this store's deletions, within the tenant's records.
    pub(super) fn sender(&self) -> String {
        let Identity { shard, replica } = &self.block_set.identity;
        let shard = shard.map(|shard| shard.to_string()).unwrap_or_default();
        format!("{}/{DELETIONS_DIR}/s{shard}/r{}", self.home(), replica.as_deref().unwrap_or_default())
    }

    pub(super) fn put_deletion(&self, sender: &str, name: DeletionName, record: &Bytes) -> Result<()> {
        self.client.put(&key(&self.root, &format!("{sender}/{name}")), record)
    }

    pub(super) fn own_deletions_within(&self, range: TimeRange) -> Result<Vec<Ulid>> {
        let files = self.client.all_files(&key(&self.root, &self.sender()))?;
        let names = files.keys().filter_map(|name| DeletionName::parse(name));
        Ok(names.filter(|name| name.range.overlaps(range)).map(|name| name.id).collect())
    }

    /// The deletions of every shard and replica.
    pub(super) fn deletions(&self) -> Result<Vec<Deletion>> {
        let folder = key(&self.root, &format!("{}/{DELETIONS_DIR}", self.home()));
        let parse = |(path, size): (String, u64)| {
            let (shard, rest) = path.strip_prefix('s')?.split_once("/r")?;
            let (replica, name) = rest.split_once('/')?;
            let identity =
                Identity { shard: shard.parse().ok(), replica: (!replica.is_empty()).then(|| replica.to_owned()) };
            Some(Deletion {
                name: DeletionName::parse(name)?,
                identity,
                object: Object { key: key(&folder, &path), size },
            })
        };
        Ok(self.client.all_files(&folder)?.into_iter().filter_map(parse).collect())
    }

    /// The key of the record which says that a block was uploaded after some deletions.
    pub(super) fn later_key(&self, block: Ulid) -> Key {
        key(&self.root, &format!("{LATER_DIR}/{block}"))
    }

    pub(super) fn later_records(&self) -> Result<BTreeMap<Ulid, Object>> {
        let files = self.client.all_files(&key(&self.root, LATER_DIR))?.into_iter();
        Ok(files
            .filter_map(|(name, size)| block_id(&name).map(|id| (id, Object { key: self.later_key(id), size })))
            .collect())
    }

    /// The folder of the record of the blocks that have some labels.
    pub(super) fn lanes_folder(&self, labels_digest: u128) -> Key {
        key(&self.root, &format!("{LANES_DIR}/{labels_digest:032x}"))
    }
}

/// The name of a namespace's owner record, escaped as a listing shows it.
fn owner_name(namespace: Option<&str>) -> String {
    Key::default().join(namespace.unwrap_or(NO_NAMESPACE)).to_string()
}
