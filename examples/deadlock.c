/* Two threads take the same two locks in opposite orders, and so wait for each other for ever. */
#define _GNU_SOURCE
#include <pthread.h>

static pthread_mutex_t orders_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t stock_lock = PTHREAD_MUTEX_INITIALIZER;

/* Makes sure that each thread has its first lock before either asks for its second. */
static pthread_barrier_t both_started;

static void *sell(void *unused)
{
    pthread_setname_np(pthread_self(), "seller");
    pthread_mutex_lock(&orders_lock);
    pthread_barrier_wait(&both_started);
    pthread_mutex_lock(&stock_lock);
    pthread_mutex_unlock(&stock_lock);
    pthread_mutex_unlock(&orders_lock);
    return unused;
}

static void *restock(void *unused)
{
    pthread_setname_np(pthread_self(), "buyer");
    pthread_mutex_lock(&stock_lock);
    pthread_barrier_wait(&both_started);
    pthread_mutex_lock(&orders_lock);
    pthread_mutex_unlock(&orders_lock);
    pthread_mutex_unlock(&stock_lock);
    return unused;
}

int main(void)
{
    pthread_t seller, buyer;
    pthread_barrier_init(&both_started, NULL, 2);
    pthread_create(&seller, NULL, sell, NULL);
    pthread_create(&buyer, NULL, restock, NULL);
    pthread_join(seller, NULL);
    pthread_join(buyer, NULL);
    return 0;
}
