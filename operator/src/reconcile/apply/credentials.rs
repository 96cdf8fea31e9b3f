//! Applies a store's two Secrets, in the order that keeps a sender from getting a token that its pod lacks.

use jiff::Timestamp;
use kube::ResourceExt;
use tenantstore_crds::Mode;

use super::{Pass, own_claims};
use crate::{
    api::{ApiError, Kind, Object, secret_text},
    children::{
        credentials::{ADMIN_TOKEN, Credentials, Sources},
        secrets, token_files,
    },
    reconcile::{
        pods::StorePod,
        status::{Finding, Reason},
        tokens,
    },
};

#[derive(Default)]
pub(super) struct SecretsState {
    /// Of the token files and the certificate.
    pub mounted_versions: [Option<String>; 2],
    pub pods_awaiting_tokens: Vec<String>,
}

impl Pass<'_> {
    /// New tokens go to the pods first, and are handed out once those accept them.
    pub(super) async fn ensure_secrets(&mut self, pods: &[StorePod]) -> Result<SecretsState, ApiError> {
        let (store, standalone) = (self.store, self.store.spec.mode == Mode::Standalone);
        let connection = self.find(Kind::Secret, Some(&store.connection_secret_name())).await?;
        let admin = self.find(Kind::Secret, standalone.then(|| store.admin_secret_name()).as_deref()).await?;
        // Tokens are neither taken from a stranger's Secret nor made when they could not be kept.
        if self.is_a_strangers(Kind::Secret, connection.as_deref())
            || self.is_a_strangers(Kind::Secret, admin.as_deref())
        {
            return Ok(SecretsState::default());
        }
        let auth = self.find(Kind::Secret, store.spec.auth.secret_name.as_deref()).await?;
        let tls = self.find(Kind::Secret, store.spec.tls.secret_name.as_deref()).await?;
        let sources = Sources {
            connection: connection.as_deref(),
            admin: admin.as_deref(),
            auth: auth.as_deref(),
            tls: tls.as_deref(),
        };

        let credentials = match Credentials::resolve(store, &sources) {
            Ok(credentials) => credentials,
            Err(error) => {
                self.obstacles.push(Finding::new(Reason::SecretUnusable, error));
                return Ok(SecretsState::default());
            }
        };

        let (mut state, claims) = (SecretsState::default(), own_claims(self.context, store));
        if standalone {
            let now = Timestamp::now();
            let files = token_files::build(store, &credentials, sources.admin, now);
            let behind = pods.iter().filter(|pod| tokens::is_behind(pod, files.revision, now));
            state.pods_awaiting_tokens = behind.map(|pod| pod.name.clone()).collect();
            state.mounted_versions = [Some(files.revision.to_string()), sources.tls.and_then(Object::resource_version)];
            let admin_token = match state.pods_awaiting_tokens.is_empty() {
                true => credentials.admin_token.clone(),
                false => sources.admin.and_then(|admin| secret_text(admin, ADMIN_TOKEN)),
            };
            let mut secret = secrets::admin(store, &credentials, &files, admin_token);
            secrets::share_with_claims(&mut secret, &claims);
            self.ensure_over(secret, sources.admin).await?;
        }
        if state.pods_awaiting_tokens.is_empty() {
            let mut secret = secrets::connection(store, self.topology, &self.context.defaults, &credentials);
            secrets::share_with_claims(&mut secret, &claims);
            self.ensure_over(secret, sources.connection).await?;
        } else {
            self.wanted.push((Kind::Secret, store.connection_secret_name()));
        }
        Ok(state)
    }
}
