use super::*;

/// Each address as `host:port`, with `~` before a port that is only the usual one.
fn spelt(finder: Finder) -> String {
    let addresses = finder.finish(|_| true);
    let called = addresses.iter().filter(|own| own.evidence > Evidence::Word);
    let each = called.map(|Address { host, port, .. }| match port {
        Port::Stated(port) => format!("{host}:{port}"),
        Port::Usual(port) => format!("{host}:~{port}"),
        Port::Unknown => host.to_owned(),
    });
    each.collect::<Vec<_>>().join(" ")
}

#[test]
fn the_vocabulary_is_read() {
    crate::model::table::read::<name::Vocabulary>(include_str!("vocabulary.yaml")).unwrap();
}

#[test]
fn variables_give_their_addresses() {
    for (variables, expected) in [
        ("API=http://api/v1", "api:~80"),
        ("API=HTTP://Api.Shop.svc.cluster.local.:8080/", "api.shop.svc.cluster.local:8080"),
        ("DB=jdbc:postgresql://db/shop?ssl=true", "db:~5432"),
        ("DB=jdbc:sqlserver://db:1433;user=sa;password=x:1", "db:1433"),
        ("DB=jdbc:oracle:thin:@//db:1521/shop", "db:1521"),
        ("DB=postgresql+psycopg2://u:p@db/shop", "db:~5432"),
        ("DB=mongodb://u:p@a:27017,b/shop?x=c,d", "a:27017 b:~27017"),
        ("DB=shop:pw@tcp(db:3306)/shop", "db:3306"),
        ("DB=Host=db;Port=5433;Password=a:1", "db:5433"),
        ("DB=host=db port=5433 user=redis", "db:5433"),
        ("PGHOST=db|PGPORT=6432|PORT=80", "db:6432"),
        ("DB_HOST_READ=replica|DB_PORT=5433|redisHost=cache", "replica:5433 cache:~6379"),
        ("KAFKA_BOOTSTRAP_SERVERS=a:9092, b:9092", "a:9092 b:9092"),
        ("MEMCACHED_HOSTS=a,b", "a:~11211 b:~11211"),
        ("ZOO_SERVERS=server.1=zk-0.zk:2888:3888;2181", "zk-0.zk:2888"),
        ("JAVA_OPTS=-Xmx1g -Dcache.host=cache -Dcache.port=7000", "cache:7000"),
        ("TARGET=dns:///cart:7070|TOKEN_URL=http://auth", "cart:7070 auth:~80"),
        ("CONFIG={\"db\":{\"url\":\"redis://cache\"}}", "cache:~6379"),
        ("DB=jdbc:postgresql://db:5432/x?user=a&password=Summer@Hunter2", "db:5432"),
        ("DB=jdbc:sqlserver://db:1433;user=a@b;password=Summer@Hunter2:1", "db:1433"),
        ("DB=postgres://u:p@db/x?user=admin@server|API=http://api:81/users/@me", "db:~5432 api:81"),
        ("A=Data Source=db;User Id=sa|B=Server=tcp:sql,1433", "db sql"),
        ("STORE=dnssrv+_grpc._tcp.store.data.svc", "store.data.svc"),
        ("OTEL_SDK_DISABLED=true|OTEL_EXPORTER_OTLP_ENDPOINT=http://otel:4317", ""),
        ("OTEL_RESOURCE_ATTRIBUTES=host.name=db", ""),
        ("APP_NAME=redis|CACHE_DRIVER=redis|POSTGRES_USER=postgres|SERVER_NAME=web", ""),
        ("NEXT_PUBLIC_API=http://api|CORS_ORIGINS=http://web|NO_PROXY=db:5432", ""),
        ("KAFKA_ADVERTISED_LISTENERS=PLAINTEXT://kafka:9092|SIDECAR_IMAGE=redis:7", ""),
        ("TRACING_ENABLED=false|TRACING_URL=http://jaeger|LOG_URL=http://loki", "loki:~80"),
        ("URL=http://localhost:80|ADDR=0.0.0.0:80|STORE=s3://db/x|AT=12:30|MAIL_HOST=a@db", ""),
    ] {
        let mut finder = Finder::default();
        for (name, value) in variables.split('|').filter_map(|own| own.split_once('=')) {
            finder.variable(name, value);
        }
        assert_eq!(spelt(finder), expected, "{variables}");
    }
}

#[test]
fn commands_give_their_addresses() {
    for (command, expected) in [
        ("serve --store=db.data:5432 --cache-addr cache --name db", "db.data:5432 cache"),
        ("--db-host db --db-port 5433", "db:5433"),
        ("sh -c until nc -z -w 2 db 5432; do sleep 5; done", "db:5432"),
        ("pg_isready -h db -p 5433 -U postgres", "db:5433"),
        ("redis-server --replicaof leader 6379", "leader:6379"),
        ("curl -sf \\\n  http://api:8080/health # not http://old", "api:8080"),
        ("run --listen-address=web:80 --advertise-client-urls http://etcd:2379 --password a:1", ""),
        ("bash -c echo >/dev/tcp/db/5432; socat - TCP:cache:6379", "db:5432 cache:6379"),
        ("curl -H \"Host: db\" http://api; du -h db && echo see http://db:5432", "api:~80"),
        ("chown 1000:1000 /data/db && sleep 80", ""),
    ] {
        let mut finder = Finder::default();
        finder.command("args", command);
        assert_eq!(spelt(finder), expected, "{command}");
    }
}

#[test]
fn files_give_their_addresses() {
    for (file, expected) in [
        ("upstream app {\n  server catalog:80;\n  # server old:80;\n}\n", "catalog:80"),
        (
            "server {\n  server_name web;\n  location /catalog/ {\n    root /srv/catalog;\n  }\n}\n",
            "",
        ),
        (
            "location / {\n  proxy_pass http://api;\n  proxy_set_header Host db:80;\n  return 301 http://web;\n}",
            "api:~80",
        ),
        ("a=1\nfastcgi_pass php:9000;", "php:9000"),
        ("spring.redis.host=cache\r\nspring.redis.port=7000\r\n! url=http://old\r\n", "cache:7000"),
        ("db:\n  host: db\n  port: 5433\nmail:\n  enabled: false\n  host: smtp\n", "db:5433"),
        ("hosts:\n- a\n- b:1\ncors:\n  urls:\n  - http://web\n", "a b:1"),
        ("{\n  \"db\": {\n    \"host\": \"db\",\n    \"port\": 5433\n  }\n}", "db:5433"),
        ("<a>\n<!--\n<url>http://old</url>\n-->\n<url>http://new</url>\n</a>", "new:~80"),
        ("a: 1 # was http://db:5432", ""),
        ("upstream db { server 127.0.0.1:9000; }\nproxy_pass http://db;", ""),
        ("location / { return 301 http://db:5432; }", ""),
        ("url: jdbc:postgresql://${DB_HOST:db}:5432/x\nhost: ${REDIS_HOST:cache}", "db:5432 cache"),
        ("{\"db\":{\"host\":\"db\",\"port\":5433}}", "db:5433"),
        ("<host>db</host>", "db"),
        ("port 6379\nreplicaof leader 6380\n", "leader:6380"),
        ("targets: ['a:1', 'b:2']\nname: db\npassword: c:3\n", "a:1 b:2"),
    ] {
        let mut finder = Finder::default();
        finder.entry("app.conf", file);
        assert_eq!(spelt(finder), expected, "{file}");
    }
}

#[test]
fn no_part_of_a_password_is_kept() {
    for password in
        ["hunter2", "12,hunter2", "1/hunter2", "a@hunter2:1", "x;hunter2:80", "hunter2#1"]
    {
        let mut finder = Finder::default();
        finder.variable("DB", &format!("postgres://shop:{password}@db:5432/shop"));
        finder.variable("DB_PASSWORD", password);
        finder.entry("PGPASSWORD", password);
        let kept = finder.finish(|_| true);
        assert_eq!(kept.iter().map(|own| own.host).collect::<Vec<_>>(), ["db"], "{password}");
    }
}

#[test]
fn known_variables_are_filled_in() {
    let value_of = |name: &str| (name == "HOST").then_some("db");
    let text =
        expand("$(HOST):$(PORT) $HOST/a ${HOST}.x ${OTHER:-cache} $(curl http://api)", value_of);
    assert_eq!(text, "db:$ db/a db.x cache  curl http://api)");
}
