//! Running one statement. It is sent whole, with its values' types, and is never prepared by name: behind a
//! transaction pooler the next message may reach another connection.

use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::server::Db;

pub(super) trait Value: Sync {
    fn typed(&self) -> (&(dyn ToSql + Sync), Type);
}

macro_rules! values {
    ($($rust:ty => $sql:ident),+ $(,)?) => {$(
        impl Value for $rust {
            fn typed(&self) -> (&(dyn ToSql + Sync), Type) {
                (self, Type::$sql)
            }
        }
    )+};
}

values! {
    &str => TEXT,
    &[u8] => BYTEA,
    i64 => INT8,
    Option<i64> => INT8,
    f64 => FLOAT8,
    &[i64] => INT8_ARRAY,
    Vec<i64> => INT8_ARRAY,
    Vec<&str> => TEXT_ARRAY,
    Vec<&[u8]> => BYTEA_ARRAY,
}

pub(super) async fn query(
    db: &Db,
    sql: &str,
    values: &[&dyn Value],
) -> Result<Vec<Row>, tokio_postgres::Error> {
    db.query_typed(sql, &values.iter().map(|it| it.typed()).collect::<Vec<_>>()).await
}
