//! An API server in memory, behind a [`kube::Client`].
//!
//! It lists by label, checks resource versions and UIDs, and logs every write. It runs no controller and sends no watch
//! event, and an apply replaces the whole object but for its status.

use std::{collections::BTreeMap, future::pending, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, Method, StatusCode, Uri, header},
};
use parking_lot::Mutex;
use reqwest::Url;
use serde_json::{Value, json};

#[derive(Clone, Default)]
pub struct ApiServer(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    /// By path, such as `secrets/a-admin`. There is one namespace.
    objects: BTreeMap<String, Value>,
    last_version: u64,
    writes: Vec<String>,
    failures: BTreeMap<String, StatusCode>,
}

impl ApiServer {
    pub fn client(&self) -> kube::Client {
        kube::Client::new(Router::new().fallback(handle).with_state(self.clone()), "team")
    }

    /// The object at `path`, or null.
    pub fn get(&self, path: &str) -> Value {
        self.0.lock().objects.get(path).cloned().unwrap_or_default()
    }

    /// Creates or changes an object by a merge patch, as a user or another controller would.
    pub fn edit(&self, path: &str, patch: Value) {
        let mut object = self.get(path);
        json_patch::merge(&mut object, &patch);
        self.0.lock().save(path, object);
    }

    pub fn remove(&self, path: &str) {
        self.0.lock().objects.remove(path).expect("the object exists");
    }

    /// Fails the next write to `path`.
    pub fn fail_once(&self, path: &str, code: StatusCode) {
        self.0.lock().failures.insert(path.to_owned(), code);
    }

    /// The client's writes since the last call, failed ones included, such as `apply secrets/a-admin`.
    pub fn take_writes(&self) -> Vec<String> {
        std::mem::take(&mut self.0.lock().writes)
    }
}

async fn handle(
    State(server): State<ApiServer>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> (StatusCode, Json<Value>) {
    let url = Url::parse(&format!("http://mock.invalid{uri}")).unwrap();
    let query: BTreeMap<String, String> = url.query_pairs().into_owned().collect();
    if query.contains_key("watch") {
        return pending().await;
    }
    let (_, path) = uri.path().split_once("/namespaces/team/").or(uri.path().split_once("/v1/")).unwrap();
    let is_apply = headers.get(header::CONTENT_TYPE).is_some_and(|media| media == "application/apply-patch+yaml");
    let mut contents = server.0.lock();
    let outcome = match (method.as_str(), query.get("labelSelector")) {
        ("GET", Some(selector)) => Ok(contents.list(path, selector)),
        ("GET", None) => contents.objects.get(path).cloned().ok_or(StatusCode::NOT_FOUND),
        (method, _) => {
            let body: Value = serde_json::from_slice(&body).unwrap();
            let verb = match method {
                "POST" => "create",
                "DELETE" if body["propagationPolicy"] == "Orphan" => "orphan",
                "DELETE" => "delete",
                _ if query.contains_key("dryRun") => "dry-run",
                _ if is_apply => "apply",
                _ => "patch",
            };
            contents.write(verb, path, body)
        }
    };
    match outcome {
        Ok(object) => (StatusCode::OK, Json(object)),
        Err(code) => {
            let message = code.canonical_reason().unwrap();
            let reason = message.replace(' ', "");
            (code, Json(json!({"status": "Failure", "code": code.as_u16(), "reason": reason, "message": message})))
        }
    }
}

impl Contents {
    /// `selector` holds only terms such as `label` and `!label`.
    fn list(&self, plural: &str, selector: &str) -> Value {
        let matches = |object: &Value| {
            let lacks = |label: &str| object["metadata"]["labels"][label].is_null();
            selector.split(',').all(|term| term.strip_prefix('!').map_or(!lacks(term), lacks))
        };
        let of_kind = self.objects.iter().filter(|(path, _)| path.starts_with(&format!("{plural}/")));
        let items: Vec<&Value> = of_kind.map(|(_, object)| object).filter(|object| matches(object)).collect();
        json!({"metadata": {"resourceVersion": self.last_version.to_string()}, "items": items})
    }

    fn write(&mut self, verb: &str, path: &str, mut body: Value) -> Result<Value, StatusCode> {
        self.writes.push(format!("{verb} {path}"));
        if let Some(code) = self.failures.remove(path) {
            return Err(code);
        }
        let target = path.trim_end_matches("/status");
        let mut live = self.objects.get(target).cloned().unwrap_or_default();
        for field in ["resourceVersion", "uid"] {
            let expected = [&body["metadata"][field], &body["preconditions"][field]];
            if expected.into_iter().any(|value| !value.is_null() && *value != live["metadata"][field]) {
                return Err(StatusCode::CONFLICT);
            }
        }
        match verb {
            // Only events and evictions are created, and the operator reads neither.
            "create" | "dry-run" => return Ok(body),
            "delete" | "orphan" => return self.objects.remove(path).ok_or(StatusCode::NOT_FOUND),
            "apply" if target != path => live["status"] = body["status"].take(),
            "apply" => {
                body["status"] = live["status"].take();
                live = body;
            }
            _ if live.is_null() => return Err(StatusCode::NOT_FOUND),
            _ => json_patch::merge(&mut live, &body),
        }
        Ok(self.save(target, live))
    }

    fn save(&mut self, path: &str, mut object: Value) -> Value {
        self.last_version += 1;
        let (name, version) = (path.split_once('/').unwrap().1, self.last_version.to_string());
        let uid = self.objects.get(path).map_or(json!(format!("uid-{version}")), |old| old["metadata"]["uid"].clone());
        let metadata = json!({"name": name, "namespace": "team", "uid": uid, "resourceVersion": version});
        json_patch::merge(&mut object["metadata"], &metadata);
        self.objects.insert(path.to_owned(), object.clone());
        object
    }
}
