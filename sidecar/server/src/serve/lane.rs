//! Lets the connections that bring small pushes share a task, which is called a lane.
//!
//! A sync answers dozens of pushes at once, and as many sockets then become readable together. With a task for each, tokio
//! wakes a second worker for every such burst, and that costs more than the worker takes off the first. A lane is woken once,
//! and then goes through all of its connections that are ready.
//!
//! A connection holds up the others of its lane while it runs. So it leaves for a task of its own before it does anything
//! but take a small push.

use futures::future::BoxFuture;
use parking_lot::Mutex;
use std::future::poll_fn;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::{io, thread};
use tokio::net::TcpStream;
use tokio::runtime::{Builder, Handle};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio::task::AbortHandle;
use tokio::task::coop::unconstrained;

/// A bit for each seat of a lane. More connections fill more lanes, and those more threads.
type Seats = u128;
/// How often a lane goes through its ready connections before it lets other tasks run.
const MAX_ROUNDS: usize = 4;

/// The lanes of one port.
pub(super) struct Lanes {
    /// Where all other connections run. There are at most as many threads for lanes as it has workers.
    home: Handle,
    open: Mutex<Open>,
}

#[derive(Default)]
struct Open {
    entrances: Vec<Entrance>,
    threads: Vec<LaneThread>,
}

struct Entrance {
    place: Place,
    free_seats: Arc<Semaphore>,
    arrivals: mpsc::UnboundedSender<Seated>,
}

type Seated = (Connection, OwnedSemaphorePermit);

/// Where a connection runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    OwnTask,
    /// Beside the tasks that carry its pushes to other pods.
    LaneOnWorkers,
    /// On a thread that watches its sockets itself, so that no worker is woken at all.
    LaneApart,
}

/// Lets a connection choose its place.
pub(super) struct Placement {
    place: Mutex<Place>,
    lanes: Arc<Lanes>,
}

impl Placement {
    pub(super) fn place(&self) -> Place {
        *self.place.lock()
    }

    /// Goes on in `place`. The wakers that the connection has left anywhere are then of no use.
    pub(super) async fn move_to(&self, place: Place) {
        // Whoever polls the connection sees the change, and hands it on.
        let has_arrived = || std::mem::replace(&mut *self.place.lock(), place) == place;
        poll_fn(|_| if has_arrived() { Poll::Ready(()) } else { Poll::Pending }).await;
    }
}

/// Has the present thread's runtime watch a socket. After a failure the former one still does, which is only slower.
pub(super) fn watch_here(stream: &mut TcpStream) -> io::Result<()> {
    *stream = TcpStream::from_std(stream.as_fd().try_clone_to_owned()?.into())?;
    Ok(())
}

struct Connection {
    work: BoxFuture<'static, ()>,
    placement: Arc<Placement>,
}

enum Exit {
    Ended,
    Moves,
}

impl Connection {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Exit> {
        let before = self.placement.place();
        match self.work.as_mut().poll(context) {
            Poll::Ready(()) => Poll::Ready(Exit::Ended),
            Poll::Pending if self.placement.place() != before => Poll::Ready(Exit::Moves),
            Poll::Pending => Poll::Pending,
        }
    }

    fn run_in_own_task(mut self, home: &Handle) -> AbortHandle {
        let task = home.spawn(async move {
            if let Exit::Moves = poll_fn(|context| self.poll(context)).await {
                self.hand_on();
            }
        });
        task.abort_handle()
    }

    fn hand_on(self) {
        let lanes = self.placement.lanes.clone();
        match self.placement.place() {
            Place::OwnTask => drop(self.run_in_own_task(&lanes.home)),
            place => lanes.seat(self, place),
        }
    }
}

impl Lanes {
    pub(super) fn new() -> Arc<Self> {
        Arc::new(Self { home: Handle::current(), open: Mutex::default() })
    }

    /// Starts a connection's work in a task of its own. The handle ends it only until it first moves.
    pub(super) fn spawn<F>(self: &Arc<Self>, work: impl FnOnce(Arc<Placement>) -> F) -> AbortHandle
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let placement = Arc::new(Placement { place: Mutex::new(Place::OwnTask), lanes: self.clone() });
        Connection { work: Box::pin(work(placement.clone())), placement }.run_in_own_task(&self.home)
    }

    fn seat(&self, connection: Connection, place: Place) {
        let Open { entrances, threads } = &mut *self.open.lock();
        loop {
            let mut fitting = entrances.iter().filter(|entrance| entrance.place == place);
            let thread = fitting.clone().count() % self.home.metrics().num_workers();
            if let Some((seat, entrance)) =
                fitting.find_map(|it| Some((it.free_seats.clone().try_acquire_owned().ok()?, it)))
            {
                // A lane is gone only with its runtime.
                return drop(entrance.arrivals.send((connection, seat)));
            }
            if place == Place::LaneApart && thread >= threads.len() {
                // If the system has no thread or descriptor to give, the lane runs on the workers.
                threads.extend(start_thread());
            }
            let runtime =
                threads.get(thread).filter(|_| place == Place::LaneApart).map_or(&self.home, |it| &it.runtime);
            let (arrivals, arriving) = mpsc::unbounded_channel();
            let mut lane = Lane { arriving, seats: Vec::new(), woken: Arc::default() };
            // Each connection takes one push at most when it is polled, and a lane bounds its rounds.
            runtime.spawn(unconstrained(poll_fn(move |context| lane.poll(context))));
            entrances.push(Entrance { place, free_seats: Arc::new(Semaphore::new(Seats::BITS as usize)), arrivals });
        }
    }
}

/// It ends when this is dropped.
struct LaneThread {
    runtime: Handle,
    _running: oneshot::Sender<()>,
}

fn start_thread() -> io::Result<LaneThread> {
    let ((_running, dropped), (report, started)) = (oneshot::channel(), std::sync::mpsc::channel());
    // A runtime must not be dropped in async code, so it is made on its own thread.
    thread::Builder::new().name("lane".to_owned()).spawn(move || {
        let runtime = Builder::new_current_thread().enable_all().build();
        _ = report.send(runtime.as_ref().map(|runtime| runtime.handle().clone()).map_err(io::Error::kind));
        runtime.into_iter().zip([dropped]).for_each(|(runtime, dropped)| _ = runtime.block_on(dropped));
    })?;
    Ok(LaneThread { runtime: started.recv().map_err(io::Error::other)??, _running })
}

struct Lane {
    arriving: mpsc::UnboundedReceiver<Seated>,
    seats: Vec<(Waker, Option<Seated>)>,
    woken: Arc<Mutex<Woken>>,
}

#[derive(Default)]
struct Woken {
    seats: Seats,
    /// Present while the lane waits.
    lane: Option<Waker>,
}

struct SeatWaker {
    seat: usize,
    woken: Arc<Mutex<Woken>>,
}

impl Wake for SeatWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut woken = self.woken.lock();
        woken.seats |= 1 << self.seat;
        let lane = woken.lane.take();
        drop(woken);
        lane.into_iter().for_each(Waker::wake);
    }
}

impl Lane {
    /// Ready once the port and all of its connections are gone.
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<()> {
        self.woken.lock().lane = None;
        while let Poll::Ready(arrival) = self.arriving.poll_recv(context) {
            let Some(arrival) = arrival else { return Poll::Ready(()) };
            self.admit(arrival);
        }
        for _ in 0..MAX_ROUNDS {
            let mut woken = self.woken.lock();
            let mut ready = std::mem::take(&mut woken.seats);
            if ready == 0 {
                woken.lane = Some(context.waker().clone());
                return Poll::Pending;
            }
            drop(woken);
            while ready != 0 {
                self.serve(ready.trailing_zeros() as usize);
                ready &= ready - 1;
            }
        }
        context.waker().wake_by_ref();
        Poll::Pending
    }

    fn admit(&mut self, arrival: Seated) {
        let seat = self.seats.iter().position(|(_, seated)| seated.is_none()).unwrap_or(self.seats.len());
        if seat == self.seats.len() {
            self.seats.push((Arc::new(SeatWaker { seat, woken: self.woken.clone() }).into(), None));
        }
        let (waker, seated) = &mut self.seats[seat];
        *seated = Some(arrival);
        waker.wake_by_ref();
    }

    fn serve(&mut self, seat: usize) {
        let (waker, seated) = &mut self.seats[seat];
        let Some((connection, _)) = seated else { return };
        if let Poll::Ready(exit) = connection.poll(&mut Context::from_waker(waker))
            && let (Exit::Moves, Some((connection, _))) = (exit, seated.take())
        {
            connection.hand_on();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;
    use tokio::sync::Barrier;
    use tokio::task;

    #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
    async fn connections_share_as_few_tasks_as_seat_them_and_free_their_seats_when_they_leave_or_end() {
        const COUNT: usize = 3 * Seats::BITS as usize;
        let lanes = Lanes::new();
        let mut shared = HashSet::new();
        for _ in 0..3 {
            let (together, (report, mut reports)) = (Arc::new(Barrier::new(COUNT)), mpsc::unbounded_channel());
            for _ in 0..COUNT {
                let (together, report) = (together.clone(), report.clone());
                lanes.spawn(|placement| async move {
                    let mut tasks = Vec::new();
                    for place in [Place::LaneApart, Place::OwnTask, Place::LaneOnWorkers, Place::LaneApart] {
                        placement.move_to(place).await;
                        together.wait().await;
                        assert_eq!(thread::current().name() == Some("lane"), place == Place::LaneApart);
                        tasks.push(task::id());
                    }
                    report.send(tasks).unwrap();
                });
            }
            let mut own = HashSet::new();
            for _ in 0..COUNT {
                let tasks = reports.recv().await.unwrap();
                shared.extend([tasks[0], tasks[2], tasks[3]]);
                own.insert(tasks[1]);
            }
            assert!(own.len() == COUNT && own.is_disjoint(&shared));
            while lanes
                .open
                .lock()
                .entrances
                .iter()
                .any(|lane| lane.free_seats.available_permits() < Seats::BITS as usize)
            {
                task::yield_now().await;
            }
        }
        assert_eq!((shared.len(), lanes.open.lock().threads.len()), (6, 2));
    }
}
