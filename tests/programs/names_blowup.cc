// The text of these symbols doubles with each level of nesting, although the symbols stay short.
#include <cstdlib>

template <class A, class B> struct Sum {
};
template <int N> struct Nested {
    using type = Sum<typename Nested<N - 1>::type, typename Nested<N - 1>::type>;
};
template <> struct Nested<0> {
    using type = double;
};

void *volatile kept;

template <class E> struct Solver {
    __attribute__((noinline)) static void step()
    {
        kept = std::malloc(1234);
    }
};

template <class E> __attribute__((noinline)) void evaluate()
{
    Solver<E>::step();
    std::free(kept);
}

int main()
{
    evaluate<Nested<DEPTH>::type>();
    return !kept;
}
