//! A blocking HTTP/1.1 client that leaves every connection and handshake to its caller.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::Arc;
use std::time::Duration;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::pki::Pair;

pub type Tls = StreamOwned<ClientConnection, TcpStream>;

pub struct Connection<S = Tls>(pub BufReader<S>);

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// The header lines, as sent.
    pub head: String,
    pub body: String,
}

#[expect(deprecated, reason = "the same provider as the product's")]
pub fn crypto() -> Arc<rustls::crypto::CryptoProvider> {
    // The API server's choice. The library's own is P-384, which costs several times as much.
    let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
    Arc::new(rustls::crypto::CryptoProvider {
        kx_groups,
        ..rustls::crypto::ring::default_provider()
    })
}

pub fn chain(pem: &str) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem.as_bytes()).map(Result::unwrap).collect()
}

pub fn key(pem: &str) -> PrivateKeyDer<'static> {
    PrivateKeyDer::from_pem_slice(pem.as_bytes()).unwrap()
}

pub fn client_config(ca: &str, alpn: &[&str], identity: Option<&Pair>) -> Arc<ClientConfig> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(chain(ca));
    let builder = ClientConfig::builder_with_provider(crypto());
    let builder =
        builder.with_safe_default_protocol_versions().unwrap().with_root_certificates(roots);
    let mut config = match identity {
        Some(pair) => {
            builder.with_client_auth_cert(chain(&pair.certificate), key(&pair.key)).unwrap()
        }
        None => builder.with_no_client_auth(),
    };
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    config.resumption = rustls::client::Resumption::disabled();
    Arc::new(config)
}

pub fn server_config(pair: &Pair, alpn: &[&str]) -> Arc<rustls::ServerConfig> {
    let builder = rustls::ServerConfig::builder_with_provider(crypto());
    let builder = builder.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = builder.with_single_cert(chain(&pair.certificate), key(&pair.key)).unwrap();
    config.alpn_protocols = alpn.iter().map(|name| name.as_bytes().to_vec()).collect();
    config.send_tls13_tickets = 0;
    Arc::new(config)
}

fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(address)?;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(Duration::from_mins(1)))?;
    Ok(socket)
}

pub fn get(address: SocketAddr, path: &str) -> io::Result<Reply> {
    Connection(BufReader::new(dial(address)?)).send("GET", path, "", b"")
}

pub fn request(method: &str, path: &str, headers: &str, body: &[u8]) -> Vec<u8> {
    let length = body.len();
    let head = format!(
        "{method} {path} HTTP/1.1\r\nHost: test\r\nContent-Length: {length}\r\n{headers}\r\n"
    );
    [head.as_bytes(), body].concat()
}

impl Connection {
    pub fn open(address: SocketAddr, name: &str, config: Arc<ClientConfig>) -> io::Result<Self> {
        let session = ClientConnection::new(config, name.to_owned().try_into().unwrap()).unwrap();
        let mut tls = StreamOwned::new(session, dial(address)?);
        while tls.conn.is_handshaking() {
            tls.conn.complete_io(&mut tls.sock)?;
        }
        Ok(Self(BufReader::new(tls)))
    }

    pub fn certificate(&self) -> CertificateDer<'static> {
        self.0.get_ref().conn.peer_certificates().unwrap()[0].clone()
    }
}

impl<S: Read + Write> Connection<S> {
    pub fn send(
        &mut self,
        method: &str,
        path: &str,
        headers: &str,
        body: &[u8],
    ) -> io::Result<Reply> {
        self.exchange(&request(method, path, headers, body))
    }

    pub fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.0.get_mut().write_all(bytes)?;
        self.0.get_mut().flush()
    }

    pub fn exchange(&mut self, bytes: &[u8]) -> io::Result<Reply> {
        self.write(bytes)?;
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            head += &self.line()?;
        }
        let mut reply = Reply { status: head[9..12].parse().unwrap(), head, body: String::new() };
        let mut body = Vec::new();
        if let Some(length) = reply.header("content-length") {
            self.0.by_ref().take(length.parse().unwrap()).read_to_end(&mut body)?;
        } else {
            let mut size = u64::MAX;
            while size > 0 {
                size = u64::from_str_radix(self.line()?.trim(), 16).unwrap();
                self.0.by_ref().take(size).read_to_end(&mut body)?;
                self.line()?;
            }
        }
        reply.body = String::from_utf8_lossy(&body).into_owned();
        Ok(reply)
    }

    fn line(&mut self) -> io::Result<String> {
        let mut line = String::new();
        match self.0.read_line(&mut line)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            _ => Ok(line),
        }
    }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        let mut fields = self.head.lines().filter_map(|line| line.split_once(": "));
        fields.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value)
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.body).unwrap_or_else(|_| panic!("{self:?}"))
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        assert!(self.status < 300, "{self:?}");
        self
    }

    pub fn is_denied_by(&self, rule: &str) -> bool {
        self.status == 403 && self.body.contains(&format!("denied the request: {rule}: "))
    }
}
