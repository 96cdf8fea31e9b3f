//! The routes.
//!
//! Pushes are answered ahead of the router, by [`direct`] or else [`write`], because matching, boxing and middleware
//! would be a large share of their cost. Every other route goes through axum, behind [`guard`].

mod access;
mod admin;
mod allowance;
mod body;
mod browser;
mod direct;
mod disk;
mod envelope;
mod failure;
mod frames;
mod lookup;
mod metrics;
mod operations;
mod page;
mod params;
mod push;
mod raw;
mod read;
mod rebuff;
mod refusals;
mod retention;
mod route;
mod sink;
mod stream;
mod stripped;
mod summary;
mod waiting;
mod work;
mod write;

use crate::admission::{Limit, Timeouts};
use crate::config::Config;
use crate::logging::Throttle;
use crate::memory::Pressure;
use crate::store::Store;
use allowance::Allowance;
use axum::Router;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, get, on, post};
use failure::Failure;
use metrics::RequestCounts;
use push::Pulse;
use route::Route;
use std::net::SocketAddr;
use std::sync::Arc;
use stream::Streams;
use tenantstore_engine::Engine;
use tower_service::Service;
use work::{Interest, Turns};

pub(crate) use direct::DirectPush;
pub(crate) use rebuff::{Purpose, Rebuff, is_remote_read};

/// Large pushes that are decoded at once. Others wait.
const MAX_LARGE_PUSHES: usize = 4;

/// Streamed answers that are under way, if memory allows. Prometheus opens one for every selector of a query before it
/// consumes any, so there must be far more of them than reads that work at once.
const MAX_OPEN_STREAMS: usize = 512;

#[cfg(test)]
pub(crate) use route::guarded_paths;

/// What the handlers share.
struct Shared {
    store: Arc<Store>,
    requests: RequestCounts,
    disk: disk::DiskGauge,
    activity: Arc<page::Activity>,
    reads: Turns,
    /// Reads that wait for memory.
    waiting_reads: waiting::Line,
    /// See [`Shared::read_copy`].
    copies: Turns,
    streams: Streams,
    large_pushes: Turns,
    timeouts: Timeouts,
    /// Beats when a push is acknowledged.
    acknowledged: Pulse,
    rebuffs: Throttle,
    refused_pushes: Throttle,
    failed_requests: Throttle,
}

impl Shared {
    /// The engine and the config in force, for a request that came while the store serves.
    fn serving(&self) -> Result<(Arc<Engine>, Arc<Config>), Failure> {
        self.store.serving_engine().cloned().zip(self.store.config()).ok_or_else(|| Failure::not_ready(&self.store))
    }

    /// Repeats `attempt` at a read until there is room for it.
    async fn wait_for_room<T, F: Future<Output = Result<T, Failure>>>(
        &self,
        attempt: impl Fn() -> F,
    ) -> Result<T, Failure> {
        self.waiting_reads.serve(&self.store.admission.refusals, attempt).await
    }

    /// Runs a read or a look-up in its turn, with an allowance. It fails if there is no room.
    async fn try_read<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Interest, Allowance) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        self.check_pressure()?;
        let allowance = Allowance::new(&self.store.admission);
        self.reads.run(move |interest| work(interest, allowance)).await
    }

    /// As [`Self::try_read`], but waits for room.
    async fn read<T: Send + 'static>(
        &self,
        work: impl Fn(&Interest, Allowance) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        let work = Arc::new(work);
        let attempt = || {
            let work = work.clone();
            self.try_read(move |interest, allowance| work(interest, allowance))
        };
        self.wait_for_room(attempt).await
    }

    /// As [`Self::read`], for one that has the engine copy a part of the head. No budget sees such a copy, so there is
    /// one at a time.
    async fn read_copy<T: Send + 'static>(
        &self,
        work: impl Fn(&Interest, Allowance) -> Result<T, Failure> + Send + Sync + 'static,
    ) -> Result<T, Failure> {
        let work = Arc::new(work);
        let attempt = || async {
            let (work, turn) = (work.clone(), self.copies.take().await?);
            let read = self.try_read(move |interest, allowance| {
                let _turn = turn;
                work(interest, allowance)
            });
            read.await
        };
        self.wait_for_room(attempt).await
    }

    /// Turns away what can wait while the process is about to run out of memory.
    fn check_pressure(&self) -> Result<(), Failure> {
        if self.store.memory.pressure() == Pressure::Critical {
            let message = "the store is close to its memory limit, and takes only small pushes for now";
            return Err(Failure::unavailable(message).because(Limit::MemoryPressure));
        }
        Ok(())
    }

    fn count_limit(&self, failure: &Failure) {
        failure.limit.into_iter().for_each(|limit| self.store.admission.refusals.count(limit));
    }
}

type SharedState = State<Arc<Shared>>;

pub(crate) struct Api {
    shared: Arc<Shared>,
    data: Router,
    operations: Router,
}

impl Api {
    pub(crate) fn new(store: Arc<Store>) -> Self {
        Self::with_timeouts(store, Timeouts::default())
    }

    pub(crate) fn with_timeouts(store: Arc<Store>, timeouts: Timeouts) -> Self {
        let limited = store.clone();
        let reads = Turns::new(move || limited.admission.max_concurrent_reads());
        let shared = Arc::new(Shared {
            activity: page::Activity::start(store.clone()),
            store,
            requests: RequestCounts::new(),
            disk: disk::DiskGauge::default(),
            streams: Streams::new(reads.clone(), MAX_OPEN_STREAMS),
            reads,
            waiting_reads: waiting::Line::new(timeouts.read_turn),
            copies: Turns::new(|| 1),
            large_pushes: Turns::new(|| MAX_LARGE_PUSHES),
            timeouts,
            acknowledged: Pulse::new(),
            rebuffs: Throttle::default(),
            refused_pushes: Throttle::default(),
            failed_requests: Throttle::default(),
        });
        let router = |serves: fn(&Route) -> bool| {
            let mut router = Router::new();
            for route in Route::ALL.into_iter().filter(serves) {
                if let Some(handler) = handler(route) {
                    router =
                        router.route(route.path(), handler.layer(from_fn_with_state((shared.clone(), route), guard)));
                }
            }
            router.fallback(not_found).with_state(shared.clone())
        };
        Self { data: router(|_| true), operations: router(|route| route.role().is_none()), shared }
    }

    pub(crate) fn store(&self) -> &Store {
        &self.shared.store
    }

    pub(crate) fn timeouts(&self) -> &Timeouts {
        &self.shared.timeouts
    }

    /// Answers a request on the data port.
    pub(crate) async fn answer(&self, mut request: Request, peer: SocketAddr) -> Response {
        if write::PATHS.contains(&request.uri().path()) {
            write::answer(&self.shared, request, peer).await
        } else {
            request.extensions_mut().insert(peer);
            dispatch(&self.data, request).await
        }
    }

    /// Answers a request on the operations port.
    pub(crate) async fn answer_operations(&self, request: Request) -> Response {
        dispatch(&self.operations, request).await
    }
}

async fn dispatch(router: &Router, request: Request) -> Response {
    router.clone().call(request).await.into_response()
}

fn handler(route: Route) -> Option<MethodRouter<Arc<Shared>>> {
    const LOOK_UP: MethodFilter = MethodFilter::GET.or(MethodFilter::POST);
    const CHANGE: MethodFilter = MethodFilter::POST.or(MethodFilter::PUT);
    Some(match route {
        Route::Write | Route::Unknown => return None,
        Route::Read => post(read::answer),
        Route::Labels => on(LOOK_UP, lookup::label_names),
        Route::LabelValues => on(LOOK_UP, lookup::label_values),
        Route::Series => on(LOOK_UP, lookup::series),
        Route::Exemplars => on(LOOK_UP, lookup::exemplars),
        Route::Metadata => on(LOOK_UP, summary::metadata),
        Route::TsdbStatus => on(LOOK_UP, summary::tsdb_status),
        Route::BuildInfo => on(LOOK_UP, summary::build_info),
        Route::Index => get(page::index),
        Route::Page => get(page::part),
        Route::Flush => on(CHANGE, admin::flush),
        Route::Snapshot => on(CHANGE, admin::snapshot),
        Route::DeleteSeries => on(CHANGE, admin::delete_series),
        Route::CleanTombstones => on(CHANGE, admin::clean_tombstones),
        Route::AcknowledgeDamage => on(CHANGE, admin::acknowledge_damage),
        Route::ApplyRetention => on(CHANGE, retention::apply),
        Route::Healthy => get(operations::healthy),
        Route::Ready => get(operations::ready),
        Route::Status => get(operations::status),
        Route::Metrics => get(operations::metrics),
    })
}

/// Checks the token and the tenant, gives a handler's [`Failure`] the route's form, and counts the answer.
async fn guard(State((shared, route)): State<(Arc<Shared>, Route)>, request: Request, next: Next) -> Response {
    let admitted = route.role().map_or(Ok(()), |role| access::check(&shared.store, role, &request));
    let outcome = match admitted {
        Ok(()) => Failure::split_off(next.run(request).await),
        Err(failure) => Err(body::discard(request.into_body(), failure).await),
    };
    let response = outcome.unwrap_or_else(|failure| {
        shared.count_limit(&failure);
        if failure.status == StatusCode::INTERNAL_SERVER_ERROR
            && let Some(suppressed) = shared.failed_requests.admit()
        {
            tracing::error!(route = route.path(), error = failure.message, suppressed, "request failed");
        }
        if route.answers_json() { failure.into_json() } else { failure.into_text() }
    });
    shared.requests.count(route, response.status());
    response
}

async fn not_found(State(shared): SharedState, request: Request) -> Response {
    shared.requests.count(Route::Unknown, StatusCode::NOT_FOUND);
    let message = "no such route; the data port takes remote write at /api/v1/write and remote read at /api/v1/read. \
                   A store evaluates no PromQL: query a Prometheus that has it as remote_read";
    body::discard(request.into_body(), Failure::new(StatusCode::NOT_FOUND, message)).await.into_text()
}
