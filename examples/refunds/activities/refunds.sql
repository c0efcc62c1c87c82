CREATE TABLE IF NOT EXISTS orders (id TEXT PRIMARY KEY, customer TEXT, dollars TEXT);
CREATE TABLE IF NOT EXISTS pickups (key TEXT PRIMARY KEY, order_id TEXT, cancelled INTEGER DEFAULT 0);
CREATE TABLE IF NOT EXISTS payments (key TEXT PRIMARY KEY, order_id TEXT, dollars TEXT);
CREATE TABLE IF NOT EXISTS outbox (key TEXT PRIMARY KEY, conversation TEXT, text TEXT);
INSERT OR IGNORE INTO orders VALUES ('1001', 'c1', '80.00'), ('1002', 'c1', '900.00'), ('2001', 'c2', '45.00');
