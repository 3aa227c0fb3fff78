//! A TCP balancer on loopback that can go silent while it keeps its sockets open.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::thread;

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    backends: Vec<SocketAddr>,
    /// A connection passes bytes only while this is what it was when the connection was made.
    epoch: u32,
    silent: bool,
    /// Go silent once this many more bytes have come from the backends.
    fuse: Option<usize>,
    accepted: usize,
    abandoned: Vec<TcpStream>,
    closed: bool,
}

impl Proxy {
    pub fn start(port: u16, backends: &[SocketAddr]) -> Self {
        let listener = TcpListener::bind(("127.0.0.1", port)).unwrap();
        let state = Arc::new(Mutex::new(State { backends: backends.to_vec(), ..State::default() }));
        let proxy = Self { address: listener.local_addr().unwrap(), state: Arc::clone(&state) };
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let mut now = state.lock().unwrap();
                now.accepted += 1;
                if now.closed {
                    return;
                } else if now.silent {
                    now.abandoned.push(client);
                } else if let Ok(server) =
                    TcpStream::connect(now.backends[now.accepted % now.backends.len()])
                {
                    pipe(&client, &server, &state, now.epoch, false);
                    pipe(&server, &client, &state, now.epoch, true);
                }
            }
        });
        proxy
    }

    pub fn send_to(&self, backends: &[SocketAddr]) {
        self.state.lock().unwrap().backends = backends.to_vec();
    }

    pub fn accepted(&self) -> usize {
        self.state.lock().unwrap().accepted
    }

    /// Connections that are open now, or made while it is silent, never speak again.
    pub fn silence(&self) {
        self.state.lock().unwrap().silence();
    }

    pub fn silence_after(&self, bytes: usize) {
        self.state.lock().unwrap().fuse = Some(bytes);
    }

    pub fn is_silent(&self) -> bool {
        self.state.lock().unwrap().silent
    }

    pub fn restore(&self) {
        self.state.lock().unwrap().silent = false;
    }
}

impl State {
    fn silence(&mut self) {
        (self.epoch, self.silent, self.fuse) = (self.epoch + 1, true, None);
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.state.lock().unwrap().closed = true;
        _ = TcpStream::connect(self.address);
    }
}

fn pipe(from: &TcpStream, to: &TcpStream, state: &Arc<Mutex<State>>, epoch: u32, burns_fuse: bool) {
    let (mut from, mut to, state) =
        (from.try_clone().unwrap(), to.try_clone().unwrap(), Arc::clone(state));
    _ = to.set_nodelay(true);
    thread::spawn(move || {
        let mut buffer = [0; 16 << 10];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            let mut now = state.lock().unwrap();
            match now.fuse.filter(|_| burns_fuse).map(|left| left.checked_sub(count)) {
                Some(None) => now.silence(),
                Some(left) => now.fuse = left,
                None => {}
            }
            if now.epoch != epoch {
                return now.abandoned.extend([from, to]);
            }
            drop(now);
            if count == 0 || to.write_all(&buffer[..count]).is_err() {
                _ = to.shutdown(Shutdown::Write);
                return;
            }
        }
    });
}
