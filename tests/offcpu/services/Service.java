// A service with a large pool, whose requests queue for a monitor. Its argument is the port.
import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.concurrent.Executors;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.locks.LockSupport;

public class Service {
    static final Object lock = new Object();

    static void plantedLock() {
        synchronized (lock) {
            LockSupport.parkNanos(20_000_000);
        }
    }

    static void serve(HttpExchange exchange) throws IOException {
        plantedLock();
        exchange.sendResponseHeaders(200, -1);
        exchange.close();
    }

    public static void main(String[] arguments) throws IOException {
        var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
        var server = HttpServer.create(address, 0);
        var pool = (ThreadPoolExecutor) Executors.newFixedThreadPool(200);
        pool.prestartAllCoreThreads();
        server.setExecutor(pool);
        server.createContext("/", Service::serve);
        server.start();
    }
}
